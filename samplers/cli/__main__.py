from samplers.cli import main

main()
