"use strict";
(() => {
  const { scatter, trials, k } = JSON.parse(document.getElementById("data").textContent);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const INK = "#1c2530";
  const ACCENT = "#0b5c94";
  const TOUCH = matchMedia("(any-pointer: coarse)").matches;
  const PAPER_WIDTH = 690;
  const SMALLER_CLUSTERS = { label: "smaller clusters", color: "#b9c1cb", shape: "circle" };

  let printing = false;

  // The buttons are listed because Plotly's default set has one that uploads the chart.
  const CONFIG = {
    responsive: true,
    displaylogo: false,
    showSendToCloud: false,
    doubleClick: "reset",
    displayModeBar: TOUCH || "hover",
    modeBarButtons: [[...(TOUCH ? ["zoomIn2d", "zoomOut2d"] : []), "zoom2d", "pan2d", "resetScale2d", "toImage"]],
  };
  const AXIS = { gridcolor: "#edf0f3", linecolor: "#b9c1cb", zeroline: false, automargin: true };
  const layout = (xaxis, yaxis) => ({
    font: { family: getComputedStyle(document.body).fontFamily, size: 13, color: INK },
    margin: { t: 28, r: 12, b: 40, l: 48 },
    showlegend: false,
    hovermode: "closest",
    xaxis: { ...AXIS, ...xaxis },
    yaxis: { ...AXIS, ...yaxis },
  });

  // Plotly reads tags and entities in any label.
  const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

  // Scatter

  const plot = document.getElementById("scatter-plot");
  const pickers = all("#scatter .picker select");
  const switches = all("#cluster-switches input");
  const compress = document.getElementById("compress");
  const clusters = switches.filter((each) => each.value >= 0).map((each) => each.dataset);
  const picked = (name) => document.querySelector(`[name=${name}]:checked`).value;
  const present = (values) => values.filter((value) => value !== null);
  const EVEN = { to: (value) => value, from: (place) => place };

  // A scale that is even near zero and logarithmic beyond, if an even one would squash most of the rows together.
  function compressedScale(axis) {
    const sorted = present(axis.values).sort((a, b) => a - b);
    const quantile = (values, share) => values[Math.floor(share * (values.length - 1))];
    if (axis.labels || axis.jitter || sorted.length < 20) return null;
    const median = quantile(sorted, 0.5);
    const varied = sorted.filter((value) => value !== median);
    const sizes = sorted.map(Math.abs).filter(Boolean).sort((a, b) => a - b);
    const unit = quantile(sizes, 0.1);
    const scale = { to: (value) => Math.asinh(value / unit), from: (place) => Math.sinh(place) * unit, unit };
    const room = ({ to }) =>
      (to(quantile(varied, 0.75)) - to(quantile(varied, 0.25))) / (to(sorted.at(-1)) - to(sorted[0]));
    const lopsided = Math.min(median - sorted[0], sorted.at(-1) - median) < 0.15 * (sorted.at(-1) - sorted[0]);
    return lopsided && room(scale) > 1.25 * room(EVEN) ? scale : null;
  }

  // An axis with its scale and range. They come from all clusters, so that switching one off moves nothing.
  function laidOut(axis) {
    const compressed = compressedScale(axis);
    const scale = (compress.checked && compressed) || EVEN;
    const jitter = axis.jitter || (scale !== EVEN && present(axis.values).every(Number.isInteger));
    const values = present([...axis.values, ...axis.centers]);
    const edge = jitter ? 0.3 : 0;
    const [low, high] = values.length ? [Math.min(...values) - edge, Math.max(...values) + edge].map(scale.to) : [0, 1];
    const margin = (high - low) * 0.05 || Math.abs(high) * 0.05 || 1;
    const range = axis.labels ? [-0.5, axis.labels.length - 0.5] : [low - margin, high + margin];
    return { ...axis, scale, jitter, range, skewed: Boolean(compressed) };
  }

  // Round numbers in the column's own units, the roundest first, wherever there is room for one more.
  function compressedTicks({ to, from, unit }, range, most) {
    const [low, high] = range.map(from);
    const candidates = [0];
    const largest = Math.ceil(Math.log10(Math.max(-low, high)));
    for (const digit of [1, 3, 2, 5]) {
      for (let power = largest; power >= Math.floor(Math.log10(unit)); power -= 1) {
        candidates.push(Number(`${digit}e${power}`), -Number(`${digit}e${power}`));
      }
    }
    const step = 10 ** Math.floor(Math.log10((high - low) / 3));
    if (range[1] - range[0] < 2) {
      for (let turn = 0; turn <= 30; turn += 1) candidates.push((Math.ceil(low / step) + turn) * step);
    }
    const ticks = [];
    for (const value of candidates) {
      const clear = ticks.every((other) => Math.abs(to(other) - to(value)) > (range[1] - range[0]) / most);
      if (clear && value >= low && value <= high) ticks.push(value);
    }
    const notation = (size) => (size >= 1e15 || (size && size < 1e-4) ? "scientific" : size >= 1e5 ? "compact" : "standard");
    const text = (value) => value.toLocaleString("en", { notation: notation(Math.abs(value)), maximumSignificantDigits: 8 });
    return { tickvals: ticks.map(to), ticktext: ticks.map(text) };
  }

  const isNarrow = () => !printing && plot.clientWidth < 600;
  const mostTicks = (turn) => (turn === 0 && isNarrow() ? 6 : 12);
  const wrapped = (text) => (text.match(/.{1,11}(?:[ …]|$)|.{1,11}/gsu) ?? []).map(plain).join("<br>");

  function axisLayout(axis, turn) {
    const text = plain(axis.title) + (axis.scale === EVEN ? "" : " (compressed scale)");
    const common = { title: { text, standoff: 10 }, type: "linear", range: [...axis.range] };
    if (axis.scale !== EVEN) return { ...common, ...compressedTicks(axis.scale, axis.range, mostTicks(turn)) };
    if (!axis.labels) return { ...common, exponentformat: Math.max(...axis.range.map(Math.abs)) < 1 ? "e" : "B" };
    const ticktext = axis.labels.map(isNarrow() && axis.labels.length <= 8 ? wrapped : plain);
    return { ...common, tickvals: [...axis.labels.keys()], ticktext, showgrid: false };
  }

  // Rows that share a category or a whole number are spread over a band, by a sequence that fills it evenly.
  const jitter = (row, turn) => (((row + 1) * [0.7548776662, 0.569840291][turn]) % 1) * 0.6 - 0.3;

  function hoverText(title, axes, values) {
    const lines = axes.map((axis, turn) => `${axis.title}: ${axis.labels?.[values[turn]] ?? values[turn]}`);
    return [title, ...lines].map(plain).join("<br>");
  }

  function pointTrace(cluster, rows, axes) {
    const [x, y] = axes.map((axis, turn) =>
      rows.map((row) => axis.scale.to(axis.values[row] + (axis.jitter ? jitter(row, turn) : 0))),
    );
    const text = rows.map((row) => hoverText(`Cluster ${cluster.label}`, axes, axes.map((axis) => axis.values[row])));
    const crowded = scatter.members.length > 1000;
    const marker = { color: cluster.color, symbol: cluster.shape, size: crowded ? 5 : 8, opacity: crowded ? 0.6 : 0.75 };
    return { type: "scatter", mode: "markers", x, y, marker, hovertext: text, hoverinfo: "text" };
  }

  // Centers that share a category stand side by side in its band, or in a grid if both axes are text.
  function centerPosition(place, axes) {
    const texts = axes.filter((axis) => axis.labels);
    const peers = [...clusters.keys()].filter((other) => texts.every((axis) => axis.centers[other] === axis.centers[place]));
    const across = texts.length === 2 ? Math.ceil(Math.sqrt(peers.length)) : peers.length;
    const at = peers.indexOf(place);
    const slots = [[at % across, across], [Math.floor(at / across), Math.ceil(peers.length / across)]];
    return axes.map((axis) => {
      if (!axis.labels) return axis.scale.to(axis.centers[place]);
      const [slot, count] = slots.shift();
      return axis.centers[place] + 0.9 * ((slot + 0.5) / count - 0.5);
    });
  }

  function centerTrace(chosen, axes) {
    const places = chosen.filter((place) => place >= 0 && axes.every((axis) => axis.centers[place] !== null));
    const positions = places.map((place) => centerPosition(place, axes));
    const many = clusters.length > 12;
    return {
      type: "scatter",
      mode: "markers+text",
      x: positions.map(([x]) => x),
      y: positions.map(([, y]) => y),
      text: places.map((place) => plain(clusters[place].id)),
      textfont: { size: many ? 10 : 12, weight: 700, color: INK },
      hovertext: places.map((place) =>
        hoverText(`Center of ${clusters[place].label}`, axes, axes.map((axis) => axis.centers[place])),
      ),
      hoverinfo: "text",
      marker: {
        size: many ? 19 : 24,
        color: "#fff",
        opacity: 0.95,
        line: { width: many ? 2 : 3, color: places.map((place) => clusters[place].color) },
      },
    };
  }

  function followZoom(axes) {
    plot.on("plotly_relayout", (change) => {
      axes.forEach((axis, turn) => {
        const name = ["xaxis", "yaxis"][turn];
        if (axis.scale === EVEN || !Object.keys(change).some((key) => key.startsWith(`${name}.range`))) return;
        const { tickvals, ticktext } = compressedTicks(axis.scale, plot.layout[name].range, mostTicks(turn));
        Plotly.relayout(plot, { [`${name}.tickvals`]: tickvals, [`${name}.ticktext`]: ticktext });
      });
    });
  }

  let drawnAxes = null;

  function drawScatter() {
    const byColumns = picked("view") === "columns";
    for (const picker of pickers) picker.disabled = !byColumns;
    const axes = (byColumns ? pickers.map((picker) => scatter.columns[picker.value]) : scatter.components).map(laidOut);
    compress.parentElement.hidden = !axes.some((axis) => axis.skewed);
    const places = switches.filter((each) => each.checked).map((each) => Number(each.value));

    const rows = new Map(places.toSorted((a, b) => a - b).map((place) => [place, []]));
    let gaps = 0;
    scatter.members.forEach((place, row) => {
      if (!rows.has(place)) return;
      if (axes.some((axis) => axis.values[row] === null)) gaps += 1;
      else rows.get(place).push(row);
    });
    const traces = [...rows].map(([place, own]) => pointTrace(clusters[place] ?? SMALLER_CLUSTERS, own, axes));
    traces.push(centerTrace(places, axes));

    // Plotly remembers a plot's first ranges for the double-click, so other axes need a new plot.
    const wanted = [byColumns, ...pickers.map((picker) => picker.value), compress.checked, printing].join();
    if (wanted === drawnAxes) {
      Plotly.react(plot, traces, plot.layout, CONFIG);
    } else {
      const size = printing ? { width: PAPER_WIDTH, height: 560 } : {};
      Plotly.newPlot(plot, traces, { ...layout(...axes.map(axisLayout)), ...size }, { ...CONFIG, staticPlot: printing });
      followZoom(axes);
      drawnAxes = wanted;
    }

    const off = switches.length - places.length;
    document.getElementById("scatter-status").textContent = [
      off && `Switched off: ${off} of the clusters.`,
      gaps && `Not drawn, for a gap in one of these columns: ${gaps.toLocaleString("en")} of the rows.`,
      axes.some((axis) => axis.scale !== EVEN) && "A compressed scale is even near zero and logarithmic beyond.",
      axes.some((axis) => axis.jitter) && "Rows with the same value are spread a little, so that they show.",
      axes.some((axis) => axis.labels) && "A center sits at its commonest value, beside any others there.",
      !byColumns && "The components are the two directions of most variance, on the clustering scale.",
    ].filter(Boolean).join(" ");
  }

  function switchAll(on) {
    for (const each of switches) each.checked = on;
    choose();
  }

  // Plotly takes any swipe for a drag. It gets one only after the reader has pressed Pan.
  function leaveSwipeToPage(event) {
    if (event.currentTarget.layout?.dragmode !== "pan") event.stopPropagation();
  }

  // All Clusters. There may be tens of thousands, so only some lines are in the document at a time.

  const directory = JSON.parse(document.getElementById("lines").textContent);
  const LINES_AT_ONCE = 200;
  const distanceOf = (line) => Number(line[2].replaceAll(",", "")) || 0;
  const ORDERS = {
    largest: () => 0,
    smallest: (a, b) => a[1] - b[1],
    tightest: (a, b) => distanceOf(a) - distanceOf(b),
    loosest: (a, b) => distanceOf(b) - distanceOf(a),
  };
  const ofDirectory = (name) => document.getElementById(`directory-${name}`);
  const element = (tag, textContent, className = "") => Object.assign(document.createElement(tag), { textContent, className });
  let mostLines = LINES_AT_ONCE;

  function drawDirectory() {
    const sought = ofDirectory("search").value.trim().toLowerCase();
    const isNamed = ([label]) => `${label.toLowerCase()} `.startsWith(`${sought} `);
    const found = directory
      .filter(([label, , , , description, examples]) => `${label}\n${description}\n${examples}`.toLowerCase().includes(sought))
      .sort((a, b) => (sought && isNamed(b) - isNamed(a)) || ORDERS[ofDirectory("order").value](a, b));
    const lines = found.slice(0, mostLines).map(([label, rows, distance, nearest, description, examples]) => {
      const [line, words] = [element("tr", ""), element("td", examples || description, "prose")];
      if (examples) words.append(element("small", description));
      line.append(element("th", label), ...[rows.toLocaleString("en"), distance, nearest].map((text) => element("td", text)), words);
      return line;
    });
    ofDirectory("lines").replaceChildren(...lines);
    ofDirectory("status").textContent = `Showing ${lines.length.toLocaleString("en")} of ${found.length.toLocaleString("en")}.`;
    ofDirectory("cut").hidden = directory.length === k;
    ofDirectory("cut").textContent =
      `The page has room for the ${directory.length.toLocaleString("en")} largest. A training folder's summary.json has them all.`;
    ofDirectory("more").hidden = lines.length === found.length;
  }

  function showLines(most) {
    mostLines = most;
    drawDirectory();
  }

  // Training Runs

  function drawCurves() {
    for (const curve of all(".curves .plot")) {
      const chosen = (then, otherwise) => trials.map((trial) => (trial.k === k ? then : otherwise));
      const trace = {
        x: trials.map((trial) => trial.k),
        y: trials.map((trial) => trial[curve.dataset.figure]),
        mode: "lines+markers",
        line: { color: "#64798e", width: 2 },
        marker: { size: chosen(13, 6), color: chosen(ACCENT, "#64798e"), opacity: 1 },
        hovertemplate: "k = %{x}: %{y:,.4~r}<extra></extra>",
      };
      const xaxis = { title: { text: "k", standoff: 4 }, dtick: Math.ceil(trials.length / 12), fixedrange: true };
      const size = printing ? { width: PAPER_WIDTH / 3 - 14, height: 220 } : {};
      Plotly.newPlot(curve, [trace], { ...layout(xaxis, { fixedrange: true }), ...size }, { ...CONFIG, displayModeBar: false });
    }
  }

  // Handoff

  async function copy({ currentTarget: button }) {
    const code = button.parentElement.querySelector("code");
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      button.textContent = "Selected: copy it yourself";
    }
    setTimeout(() => (button.textContent = "Copy"), 2500);
  }

  // Print. Paper cannot scroll, so a wide table becomes several, which each repeat its first columns.

  function dealColumns(table) {
    const kept = Number(table.dataset.kept);
    const count = table.rows[0].cells.length - kept;
    const sheets = Math.ceil(count / (table.querySelector(".named, .words") ? 6 : 7));
    if (sheets < 2) return;
    const each = Math.ceil(count / sheets);
    const holder = Object.assign(document.createElement("div"), { className: "for-print" });
    for (let first = kept; first < kept + count; first += each) {
      const part = holder.appendChild(table.cloneNode(false));
      for (const section of table.children) {
        const group = part.appendChild(section.cloneNode(false));
        for (const row of section.rows) {
          const cells = [...row.cells].filter((_, at) => at < kept || (at >= first && at < first + each));
          const line = group.appendChild(row.cloneNode(false));
          line.append(...cells.map((cell) => cell.cloneNode(true)));
          if (line.cells[0].colSpan > 1) line.cells[0].colSpan = part.rows[0].cells.length;
        }
      }
    }
    table.parentElement.classList.add("dealt");
    table.parentElement.after(holder);
  }

  function beforePrint() {
    if (printing) return;
    printing = true;
    for (const tab of tabs) panelOf(tab).hidden = false;
    all("table[data-kept]").forEach(dealColumns);
    for (const draw of Object.values(charts)) draw();
  }

  function afterPrint() {
    printing = false;
    for (const each of all(".for-print")) each.remove();
    for (const each of all(".dealt")) each.classList.remove("dealt");
    open(openTab);
  }

  // Tabs. A chart is drawn when its tab opens, because a hidden one has no size.

  const tabs = all("[role=tab]");
  const panelOf = (tab) => document.getElementById(tab.getAttribute("aria-controls"));
  const charts = { scatter: drawScatter, runs: drawCurves, ...(ofDirectory("lines") && { directory: drawDirectory }) };
  let openTab = tabs[0];

  // A head can stick to the top of the window only if its table is in no scrolling box.
  function fitTables() {
    const boxes = [...panelOf(openTab).querySelectorAll(".scroll")];
    const fitting = boxes.map((box) => box.firstElementChild.offsetWidth <= box.offsetWidth);
    boxes.forEach((box, at) => box.classList.toggle("fits", fitting[at]));
  }

  function open(chosen) {
    openTab = chosen;
    for (const tab of tabs) {
      tab.setAttribute("aria-selected", tab === chosen);
      tab.tabIndex = tab === chosen ? 0 : -1;
      panelOf(tab).hidden = tab !== chosen;
    }
    fitTables();
    charts[panelOf(chosen).id]?.();
    for (const each of panelOf(chosen).querySelectorAll(".js-plotly-plot")) Plotly.Plots.resize(each);
  }

  // The address holds the tab and every choice, as in #/scatter?x=2&off=0.3, so they survive a reload, Back and a link.

  function record(method) {
    const choices = new URLSearchParams();
    for (const radio of all("[type=radio]:checked")) if (!radio.defaultChecked) choices.set(radio.name, radio.value);
    pickers.forEach((picker, turn) => {
      if (picker.value && Number(picker.value) !== scatter.opening[turn]) choices.set("xy"[turn], picker.value);
    });
    const off = switches.filter((each) => !each.checked).map((each) => each.value);
    if (off.length) choices.set("off", off.join("."));
    if (!compress.checked) choices.set("scale", "even");
    // A sandboxed frame, as in a mail preview, has no address to change.
    if (window === window.top) history[method]("visited", "", `#/${panelOf(openTab).id}${choices.size ? "?" : ""}${choices}`);
  }

  function restoreChoices() {
    const choices = new URLSearchParams(location.hash.split("?")[1]);
    for (const radio of all("[type=radio]")) radio.checked = radio.defaultChecked;
    for (const radio of all("[type=radio]:enabled")) if (choices.get(radio.name) === radio.value) radio.checked = true;
    pickers.forEach((picker, turn) => {
      picker.value = choices.get("xy"[turn]);
      if (picker.selectedIndex < 0) picker.value = scatter.opening[turn];
    });
    const off = choices.get("off")?.split(".") ?? [];
    for (const each of switches) each.checked = !off.includes(each.value);
    compress.checked = choices.get("scale") !== "even";
  }

  function openFromAddress() {
    open(tabs.find((tab) => `#/${panelOf(tab).id}` === location.hash.split("?")[0]) ?? tabs[0]);
  }

  function choose() {
    open(openTab);
    record("replaceState");
  }

  tabs.forEach((tab, place) => {
    tab.addEventListener("click", () => {
      if (tab === openTab) return;
      open(tab);
      record("pushState");
    });
    tab.addEventListener("keydown", ({ key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      if (!step) return;
      const next = tabs.at((place + step) % tabs.length);
      next.focus();
      next.click();
    });
  });
  addEventListener("popstate", ({ state }) => {
    // Back to an earlier tab keeps the latest choices. An address that was typed brings its own.
    if (!state) restoreChoices();
    openFromAddress();
    record("replaceState");
  });
  addEventListener("resize", fitTables);
  addEventListener("beforeprint", beforePrint);
  addEventListener("afterprint", afterPrint);
  document.querySelector("main").addEventListener("change", choose);
  document.getElementById("show-all").addEventListener("click", () => switchAll(true));
  document.getElementById("show-none").addEventListener("click", () => switchAll(false));
  ofDirectory("search")?.addEventListener("input", () => showLines(LINES_AT_ONCE));
  ofDirectory("more")?.addEventListener("click", () => showLines(mostLines + LINES_AT_ONCE));
  for (const button of all(".copy")) button.addEventListener("click", copy);
  for (const each of all(".plot")) each.addEventListener("touchstart", leaveSwipeToPage, { capture: true, passive: true });
  for (const picker of pickers) picker.append(...scatter.columns.map((column, place) => new Option(column.title, place)));
  restoreChoices();
  openFromAddress();
  record("replaceState");
})();
