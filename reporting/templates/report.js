"use strict";
(() => {
  const { scatter, trials, k } = JSON.parse(document.getElementById("data").textContent);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const INK = "#1c2530";
  const ACCENT = "#0b5c94";
  const SMALLER_CLUSTERS = { label: "smaller clusters", color: "#b9c1cb", shape: "circle" };

  // The buttons are listed because Plotly's default set has one that uploads the chart.
  const CONFIG = {
    responsive: true,
    displaylogo: false,
    showSendToCloud: false,
    modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
  };
  const AXIS = { gridcolor: "#edf0f3", linecolor: "#b9c1cb", zeroline: false, automargin: true };
  const layout = (xaxis, yaxis) => ({
    font: { family: getComputedStyle(document.body).fontFamily, size: 13, color: INK },
    margin: { t: 12, r: 12, b: 40, l: 48 },
    showlegend: false,
    hovermode: "closest",
    xaxis: { ...AXIS, ...xaxis },
    yaxis: { ...AXIS, ...yaxis },
  });

  // Plotly reads tags and entities in any label.
  const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

  // Scatter

  const pickers = all(".picker select");
  const switches = all("#cluster-switches input");
  scatter.clusters = switches.filter((each) => each.value >= 0).map((each) => each.dataset);

  function fillPickers() {
    pickers.forEach((picker, turn) => {
      picker.append(...scatter.columns.map((column, place) => new Option(column.title, place)));
      picker.value = scatter.opening[turn];
    });
  }

  // Rows that share a category or a whole number are spread over a band, by a sequence that fills it evenly.
  const jitter = (row, turn) => (((row + 1) * [0.7548776662, 0.569840291][turn]) % 1) * 0.6 - 0.3;

  function hoverText(title, axes, values) {
    const lines = axes.map((axis, turn) => `${axis.title}: ${axis.labels?.[values[turn]] ?? values[turn]}`);
    return [title, ...lines].map(plain).join("<br>");
  }

  function pointTrace(cluster, rows, axes) {
    const [x, y] = axes.map((axis, turn) => rows.map((row) => axis.values[row] + (axis.jitter ? jitter(row, turn) : 0)));
    const text = rows.map((row) => hoverText(`Cluster ${cluster.label}`, axes, axes.map((axis) => axis.values[row])));
    const crowded = scatter.members.length > 1000;
    const marker = { color: cluster.color, symbol: cluster.shape, size: crowded ? 5 : 8, opacity: crowded ? 0.6 : 0.75 };
    return { type: "scatter", mode: "markers", x, y, marker, hovertext: text, hoverinfo: "text" };
  }

  function centerTrace(places, axes) {
    const clusters = places.map((place) => scatter.clusters[place]);
    const [x, y] = axes.map((axis) => places.map((place) => axis.centers[place]));
    return {
      type: "scatter",
      mode: "markers+text",
      x,
      y,
      text: clusters.map((cluster) => plain(cluster.id)),
      textfont: { size: 12, weight: 700, color: INK },
      hovertext: clusters.map((cluster, at) => hoverText(`Center of ${cluster.label}`, axes, [x[at], y[at]])),
      hoverinfo: "text",
      marker: { size: 24, color: "#fff", opacity: 0.95, line: { width: 3, color: clusters.map((each) => each.color) } },
    };
  }

  function axisLayout(axis) {
    const title = { text: plain(axis.title), standoff: 10 };
    if (!axis.labels) return { title };
    const tickvals = axis.labels.map((_, place) => place);
    return { title, tickvals, ticktext: axis.labels.map(plain), range: [-0.5, tickvals.length - 0.5], showgrid: false };
  }

  function drawScatter() {
    const byColumns = document.querySelector("[name=view]:checked").value === "columns";
    for (const picker of pickers) picker.disabled = !byColumns;
    const axes = byColumns ? pickers.map((picker) => scatter.columns[picker.value]) : scatter.components;
    const places = switches.filter((each) => each.checked).map((each) => Number(each.value));

    const rows = new Map(places.toSorted((a, b) => a - b).map((place) => [place, []]));
    let gaps = 0;
    scatter.members.forEach((place, row) => {
      if (!rows.has(place)) return;
      if (axes.some((axis) => axis.values[row] === null)) gaps += 1;
      else rows.get(place).push(row);
    });
    const traces = [...rows].map(([place, own]) => pointTrace(scatter.clusters[place] ?? SMALLER_CLUSTERS, own, axes));
    traces.push(centerTrace(places.filter((place) => place >= 0), axes));
    const zoomKey = byColumns ? pickers.map((picker) => picker.value).join() : "components";
    Plotly.react("scatter-plot", traces, { ...layout(...axes.map(axisLayout)), uirevision: zoomKey }, CONFIG);

    document.getElementById("scatter-status").textContent = [
      gaps && `Not drawn, for a gap in one of these columns: ${gaps.toLocaleString("en")} of the rows.`,
      axes.some((axis) => axis.jitter) && "Rows with the same value are spread a little, so that they show.",
      axes.some((axis) => axis.labels) && "A center sits at its commonest category.",
      !byColumns && "The components are the two directions of most variance, on the clustering scale.",
      "Drag to zoom, and double-click to go back.",
    ].filter(Boolean).join(" ");
  }

  function switchAll(on) {
    for (const each of switches) each.checked = on;
    drawScatter();
  }

  // Training Runs

  function drawCurves() {
    for (const plot of all(".curves .plot")) {
      const chosen = (then, otherwise) => trials.map((trial) => (trial.k === k ? then : otherwise));
      const trace = {
        x: trials.map((trial) => trial.k),
        y: trials.map((trial) => trial[plot.dataset.figure]),
        mode: "lines+markers",
        line: { color: "#64798e", width: 2 },
        marker: { size: chosen(13, 6), color: chosen(ACCENT, "#64798e"), opacity: 1 },
        hovertemplate: "k = %{x}: %{y:,.4~r}<extra></extra>",
      };
      const xaxis = { title: { text: "k", standoff: 4 }, dtick: Math.ceil(trials.length / 12), fixedrange: true };
      Plotly.react(plot, [trace], layout(xaxis, { fixedrange: true }), { ...CONFIG, displayModeBar: false });
    }
  }

  // Cluster Profiles

  function explainBand({ target }) {
    if (!target.matches(".stack i")) return;
    const place = [...target.parentElement.children].indexOf(target);
    const state = target.closest("tr").querySelectorAll(".legend li")[place].textContent;
    target.title = `${state}: ${target.style.flexGrow / 10}%`;
  }

  // Tabs. A chart is drawn when its tab opens, because a hidden one has no size.

  const tabs = all("[role=tab]");
  const panelOf = (tab) => document.getElementById(tab.getAttribute("aria-controls"));
  const charts = { scatter: drawScatter, runs: drawCurves };

  function open(chosen) {
    for (const tab of tabs) {
      tab.setAttribute("aria-selected", tab === chosen);
      tab.tabIndex = tab === chosen ? 0 : -1;
      panelOf(tab).hidden = tab !== chosen;
    }
    charts[panelOf(chosen).id]?.();
    for (const plot of panelOf(chosen).querySelectorAll(".js-plotly-plot")) Plotly.Plots.resize(plot);
  }

  const openFromAddress = () => open(tabs.find((tab) => `#/${panelOf(tab).id}` === location.hash) ?? tabs[0]);

  tabs.forEach((tab, place) => {
    tab.addEventListener("click", () => {
      open(tab);
      // A sandboxed frame, as in a mail preview, has no address to change.
      if (window === window.top) history.replaceState(null, "", `#/${panelOf(tab).id}`);
    });
    tab.addEventListener("keydown", ({ key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      if (!step) return;
      const next = tabs.at((place + step) % tabs.length);
      next.focus();
      next.click();
    });
  });
  addEventListener("hashchange", openFromAddress);
  addEventListener("beforeprint", () => Object.values(charts).forEach((draw) => draw()));
  document.getElementById("profiles").addEventListener("mouseover", explainBand);
  document.getElementById("scatter").addEventListener("change", drawScatter);
  document.getElementById("show-all").addEventListener("click", () => switchAll(true));
  document.getElementById("show-none").addEventListener("click", () => switchAll(false));
  fillPickers();
  openFromAddress();
})();
