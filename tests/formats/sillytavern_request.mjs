// Prints the request that SillyTavern's own code builds from a preset: node … SILLYTAVERN PRESET BACKEND
// Its two modules run as they are; everything that they import from the browser app is a stand-in.
import { readFileSync } from "node:fs";
import vm from "node:vm";

const [folder, presetFile, backend] = process.argv.slice(2);
const anything = new Proxy(function () {}, {
  get: (_, key) => (key === Symbol.toPrimitive ? () => "" : anything),
  apply: () => anything,
  construct: () => anything,
});
const standIns = {
  substituteParams: (text) => text,
  getStoppingStrings: () => [],
  onlyUnique: (value, index, all) => all.indexOf(value) === index,
  isObject: (value) => value !== null && typeof value === "object",
  power_user: {},
  max_context: 1024,
};
const document = { getElementById: () => ({ dataset: { tgType: backend } }) };
const context = vm.createContext({ $: anything, jQuery: anything, localStorage: { getItem: () => null }, document, console: anything });
const read = (name) => readFileSync(`${folder}/public/scripts/${name}`, "utf8");
const sources = [read("textgen-settings.js") + "\nexport { setSettingByName };", read("logit-bias.js")];
const [settingsModule, biasModule] = sources.map((source) => new vm.SourceTextModule(source, { context }));
const imported = sources.flatMap((source) => [...source.matchAll(/import\s*\{([^}]*)\}/g)]).flatMap(([, names]) => names.split(","));
const names = [...new Set(imported.map((name) => name.trim().split(" ")[0]).filter(Boolean))];
const rest = new vm.SyntheticModule(names, () => names.forEach((name) => rest.setExport(name, standIns[name] ?? anything)), { context });
await settingsModule.link((specifier) => (specifier.endsWith("logit-bias.js") ? biasModule : rest));
await settingsModule.evaluate();

const { textgenerationwebui_settings: settings, setting_names, setSettingByName, createTextGenGenerationData } = settingsModule.namespace;
const preset = JSON.parse(readFileSync(presetFile, "utf8"));
for (const name of setting_names.filter((name) => name in preset)) {
  // Plain values reach the settings through the page's inputs, which are not here.
  if (Array.isArray(preset[name])) setSettingByName(name, preset[name], false);
  else settings[name] = preset[name];
}
settings.type = backend;
process.stdout.write(JSON.stringify(createTextGenGenerationData(settings, "model", "Once upon a time", 24)));
