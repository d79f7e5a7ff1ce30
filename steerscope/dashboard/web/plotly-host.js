// Loads Plotly on first use, and keeps each chart in step with the theme and its element's size.

import { h } from "./dom.js";

const SCRIPT_URL = "static/plotly.min.js"; // relative, so that it works under a root path
const HTML_ENTITIES = { "&": "&amp;", "<": "&lt;", ">": "&gt;" };

const charts = new Map(); // from an element to the options of `drawChart`, and the size and theme that were last rendered
let plotlyPromise = null;

// Plotly parses some HTML in its labels.
export const escapeLabel = (text) => String(text).replace(/[&<>]/g, (character) => HTML_ENTITIES[character]);

// `createFigure(getColor)` returns `{ traces, layout }`, where `getColor("accent")` is the value of `--accent`.
// `onClick` receives the clicked point's `customdata`. Zoom and legend toggles last until `dataKey` changes.
export async function drawChart(element, { name, dataKey = name, description, createFigure, onClick }) {
  // Otherwise "Reset axes" would restore the ranges of the previous data.
  if (charts.has(element) && charts.get(element).dataKey !== dataKey) window.Plotly?.purge(element);
  charts.set(element, { name, dataKey, createFigure, onClick });
  element.classList.add("chart");
  Object.assign(element, { role: "figure", ariaLabel: description });
  resizeObserver.observe(element);
  await renderChart(element);
}

async function renderChart(element) {
  const Plotly = await loadPlotly();
  await new Promise((resolve) => setTimeout(resolve)); // one task for each chart, so that the first paints early
  const chart = charts.get(element);
  if (!chart) return;
  if (!Plotly) return showLoadError(element);
  element.querySelector(".warning")?.remove();
  const { clientWidth: width, clientHeight: height } = element;
  if (!width) return; // `resizeObserver` renders it once it is visible
  const { name, createFigure, onClick } = chart;
  const style = getComputedStyle(element);
  const getColor = (variable) => style.getPropertyValue(`--${variable}`).trim();
  const appearance = [width, height, getColor("surface")].join();
  if (chart.appearance === appearance) return; // the observers also fire when nothing has changed
  chart.appearance = appearance;
  const { traces, layout } = createFigure(getColor);
  await Plotly.react(element, traces, { ...createLayout(layout, getColor), width, height, uirevision: name }, createConfig(name));
  element.removeAllListeners?.("plotly_click"); // a later call may have purged it
  element.on?.("plotly_click", ({ points: [point] }) => onClick?.(point.customdata));
}

// Resolves to null if the request fails, and the next call requests the script again.
function loadPlotly() {
  return (plotlyPromise ??= new Promise((resolve) => {
    const script = h("script", { src: SCRIPT_URL, onload: () => resolve(window.Plotly) });
    script.onerror = () => {
      script.remove();
      plotlyPromise = null;
      resolve(null);
    };
    // Parsing its 5 MB must not delay the frame that shows the surrounding text.
    requestAnimationFrame(() => setTimeout(() => document.head.append(script)));
  }));
}

function showLoadError(element) {
  if (element.querySelector(".warning")) return; // its button may have the focus
  const retryButton = h("button", { onclick: renderAllCharts }, "Retry");
  element.replaceChildren(h("p", { className: "warning", role: "alert" }, "The chart library did not load. ", retryButton));
}

function createLayout({ xaxis, yaxis, ...layout }, getColor) {
  const createAxis = ({ title, ...axis }) => ({
    title: { text: title, standoff: 6, font: { size: 12 } },
    gridcolor: getColor("border"),
    zerolinecolor: getColor("unedited"),
    automargin: true,
    ...axis,
  });
  return {
    paper_bgcolor: getColor("surface"),
    plot_bgcolor: getColor("surface"),
    font: { family: "system-ui, sans-serif", size: 12, color: getColor("text-muted") },
    margin: { l: 44, r: 12, t: 28, b: 36 },
    showlegend: false,
    hovermode: "closest",
    hoverlabel: { bgcolor: getColor("surface"), font: { color: getColor("text") }, align: "left" },
    modebar: { bgcolor: getColor("surface"), color: getColor("text-muted"), activecolor: getColor("accent") },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a touch drag scrolls the page
    xaxis: createAxis(xaxis),
    yaxis: createAxis(yaxis),
    ...layout,
  };
}

// The buttons are listed, since Plotly's defaults include one that uploads the chart.
const createConfig = (name) => ({
  modeBarButtons: [["toImage", "zoomIn2d", "zoomOut2d", "resetScale2d"]],
  displayModeBar: true,
  displaylogo: false,
  showSendToCloud: false,
  showTips: false,
  toImageButtonOptions: { filename: name, scale: 3 },
});

const renderAllCharts = () => [...charts.keys()].forEach(renderChart);

const resizeObserver = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (target.isConnected) {
      renderChart(target);
    } else {
      resizeObserver.unobserve(target);
      charts.delete(target);
      window.Plotly?.purge(target);
    }
  }
});

new MutationObserver(renderAllCharts).observe(document.body, { attributeFilter: ["class"] }); // Gradio sets `dark` there
addEventListener("steerscope-reconnected", renderAllCharts);
