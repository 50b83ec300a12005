// Shows what Python sends, and sends back what the person does. It holds no sampling logic.

const POLL_MS = 120;
const TIP_MS = 120;
const GRID = "rgba(128, 128, 128, 0.2)";

const plotlyReady = (window.samplerLabPlotly ??= new Promise((resolve, reject) => {
  document.head.append(Object.assign(document.createElement("script"), { src: "lab/plotly.js", onload: resolve, onerror: reject }));
}));

const identity = (node) => [node.nodeName, node.dataset?.region, node.dataset?.action, node.dataset?.key].join();

// Changes `target` in place, so that a slider in mid-drag, the focus and scroll positions all survive.
function morph(target, source, isBusy) {
  const wanted = [...source.childNodes];
  wanted.forEach((next, index) => {
    const current = target.childNodes[index];
    if (!current) target.append(next);
    else if (identity(current) !== identity(next)) current.replaceWith(next);
    else if (next.nodeType === Node.TEXT_NODE) current.data === next.data || (current.data = next.data);
    else morphElement(current, next, isBusy);
  });
  while (target.childNodes.length > wanted.length) target.lastChild.remove();
}

function morphElement(current, next, isBusy) {
  const isField = "value" in next && next.matches("input, select, textarea");
  const [value, checked, changed] = [next.value, next.checked, current.getAttribute("value") !== next.getAttribute("value")];
  if (!next.hasAttribute("data-figure")) {
    for (const { name } of [...current.attributes]) if (name !== "open" && !next.hasAttribute(name)) current.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (current.getAttribute(name) !== value) current.setAttribute(name, value);
  }
  if (!next.dataset.region) morph(current, next, isBusy);
  if (!isField || isBusy(current)) return;
  const typing = current === document.activeElement && current.matches("[type=text], [type=number], [type=search], textarea");
  if (current.value !== value && (!typing || (changed && !current.dataset.live))) current.value = value;
  current.checked = checked;
}

class Live {
  constructor(root) {
    Object.assign(this, { root, regions: new Map(), queue: new Map(), drawn: new WeakMap(), charts: new Set() });
    root.innerHTML = '<div data-region="page" class="page"></div><div class="tip" role="tooltip" hidden></div><p class="offline" role="alert" hidden></p>';
    [, this.tip, this.offline] = root.children;
    this.sizes = new ResizeObserver((entries) => entries.forEach(({ target }) => this.resized(target)));
    root.addEventListener("input", ({ target }) => target.matches("[type=range], [data-live]") && this.actOn(target, target.value));
    root.addEventListener("change", ({ target }) => {
      if (!target.matches("[type=range], [data-live]")) this.actOn(target, target.type === "checkbox" ? target.checked : target.value);
    });
    root.addEventListener("click", (event) => this.clicked(event));
    root.addEventListener("keydown", (event) => this.pressed(event));
    root.addEventListener("pointerdown", ({ target }) => (this.held = target));
    root.addEventListener("pointerup", () => (this.held = null));
    root.addEventListener("pointerover", ({ target }) => this.hovered(target));
    root.addEventListener("pointerleave", () => this.hovered(root));
  }

  clicked({ target, detail: clicks }) {
    const button = target.closest("button[data-action]");
    // The second click of a double click would act on whatever the first one brought up. Only steppers repeat.
    if (clicks > 1 && !button?.dataset.repeats) return;
    if (button) this.actOn(button);
    else if (target.dataset.i && !String(getSelection())) this.actOn(target.closest("[data-action]"), Number(target.dataset.i));
  }

  // In a text, Enter picks the first token and the arrows move along it.
  pressed(event) {
    const { target, key } = event;
    const step = { Enter: 0, ArrowLeft: -1, ArrowRight: 1 }[key];
    if (!target.matches(".reply") || step === undefined) return;
    event.preventDefault();
    const at = target.querySelector(".picked")?.dataset.i;
    this.actOn(target, at === undefined ? 0 : Math.max(0, Number(at) + step));
  }

  hovered(token) {
    clearTimeout(this.tipTimer);
    this.tip.hidden = true;
    this.tipFor = token;
    if (!token.dataset?.i) return;
    this.tipTimer = setTimeout(async () => {
      const args = JSON.parse(token.closest("[data-action]").dataset.args);
      const html = await this.post({ tip: [...args, Number(token.dataset.i)] }).catch(() => "");
      if (this.tipFor !== token || !html) return;
      Object.assign(this.tip, { innerHTML: html, hidden: false });
      const [anchor, box] = [token.getBoundingClientRect(), this.tip.getBoundingClientRect()];
      this.tip.style.left = `${Math.min(anchor.left, innerWidth - box.width - 12)}px`;
      this.tip.style.top = `${anchor.top > box.height + 70 ? anchor.top - box.height - 6 : anchor.bottom + 6}px`;
    }, TIP_MS);
  }

  // Only a field's newest value is sent, so a drag never builds a backlog. Every click is.
  actOn(element, ...value) {
    if (!element?.dataset.action) return;
    const key = element.matches("input, select, textarea") ? element : Symbol();
    this.queue.set(key, [element.dataset.action, [...JSON.parse(element.dataset.args ?? "[]"), ...value]]);
    this.refresh();
  }

  async post(body) {
    const response = await fetch(this.url, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  async refresh() {
    this.again = true;
    if (this.inFlight) return;
    clearTimeout(this.poll);
    this.inFlight = true;
    try {
      while (this.again && this.root.isConnected) {
        const actions = [...this.queue.values()];
        this.queue.clear();
        this.again = false;
        const known = Object.fromEntries([...this.regions].map(([name, { digest }]) => [name, digest]));
        const answer = await this.post({ actions, known });
        await plotlyReady;
        this.show(answer);
        this.busy = answer.busy;
        if (answer.request) this.request(answer.request);
      }
      this.offline.hidden = true;
      if (this.busy && this.root.isConnected) this.poll = setTimeout(() => this.refresh(), POLL_MS);
    } catch (error) {
      const cause = error instanceof TypeError ? "Sampler Lab is not answering." : error.message;
      Object.assign(this.offline, { hidden: false, textContent: `${cause} Reload the page to go on: your settings are kept.` });
    }
    this.inFlight = false;
    this.root.dataset.busy = Boolean(this.busy);
  }

  show({ regions }) {
    for (const name of this.regions.keys()) if (!(name in regions)) this.regions.delete(name);
    for (const [name, region] of Object.entries(regions)) if (region) this.regions.set(name, region);
    this.fill(this.root.firstChild);
    this.root.firstChild.querySelectorAll("[data-region]").forEach((element) => this.fill(element));
    for (const chart of this.charts) {
      if (chart.isConnected) continue;
      this.sizes.unobserve(chart);
      this.charts.delete(chart);
      Plotly.purge(chart);
    }
  }

  fill(element) {
    const region = this.regions.get(element.dataset.region);
    if (!region || this.drawn.get(element) === region) return;
    this.drawn.set(element, region);
    if (region.figure) return this.draw(element);
    const template = Object.assign(document.createElement("template"), { innerHTML: region.html });
    morph(element, template.content, (field) => field === this.held || this.queue.has(field));
  }

  resized(element) {
    const { width, height } = element.layout ?? {};
    if (element.isConnected && (width !== element.clientWidth || height !== element.clientHeight)) this.draw(element);
  }

  draw(element) {
    const { data: traces, layout } = this.drawn.get(element).figure;
    // Given the very same traces again, Plotly only moves what the layout changed.
    const text = JSON.stringify(traces);
    const data = text === element.tracesText ? element.data : traces;
    element.tracesText = text;
    const axis = { gridcolor: GRID, linecolor: GRID, automargin: false };
    const look = { font: { family: (this.font ??= getComputedStyle(this.root).fontFamily), size: 12 }, xaxis: axis, yaxis: axis };
    const frame = { width: element.clientWidth, height: element.clientHeight, template: { layout: look }, paper_bgcolor: "#0000", plot_bgcolor: "#0000" };
    if (!frame.width) return;
    Plotly.react(element, data, { ...layout, ...frame }, { displayModeBar: false, doubleClick: false, showTips: false });
    element.dispatchEvent(new Event("redrawn", { bubbles: true }));
    if (this.charts.has(element)) return;
    this.charts.add(element);
    this.sizes.observe(element);
    element.on("plotly_click", ({ points: [{ x, y }] }) => this.actOn(element, x, y));
  }
}

export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".lab");
  const live = (root.live ??= new Live(root));
  Object.assign(live, { url: data.url, request: (name) => setTriggerValue("request", name) });
  live.refresh();
}
