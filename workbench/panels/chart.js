// Draws a Plotly figure in JupyterLab's theme, at the width of its box, and reports clicks.

const CONFIG = { displayModeBar: false, typesetMath: false, doubleClick: false, showTips: false };

function loadPlotly(model) {
  globalThis.workbenchPlotly ??= (async () => {
    const library = await model.widget_manager.get_model(model.get("library").replace("IPY_MODEL_", ""));
    const address = URL.createObjectURL(new Blob([library.get("source")], { type: "text/javascript" }));
    await import(address);
    URL.revokeObjectURL(address);
    return globalThis.Plotly;
  })().catch((error) => {
    globalThis.workbenchPlotly = undefined;
    throw error;
  });
  return globalThis.workbenchPlotly;
}

function theme(el) {
  const style = getComputedStyle(el);
  const variable = (name, fallback) => style.getPropertyValue(`--jp-${name}`).trim() || fallback;
  const ink = style.color;
  const axis = { gridcolor: "rgba(128,128,128,0.16)" };
  return {
    layout: {
      font: { color: ink, size: 12, family: style.fontFamily },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      hoverlabel: { bgcolor: variable("layout-color1", "white"), bordercolor: "gray", font: { color: ink } },
      xaxis: { ...axis, title: { font: { size: 12 } } },
      yaxis: { ...axis, title: { font: { size: 12 } } },
    },
    data: { heatmap: [{ textfont: { color: ink }, colorbar: { title: { font: { size: 12 } } } }] },
  };
}

async function render({ model, el }) {
  const Plotly = await loadPlotly(model);
  const plot = el.appendChild(document.createElement("div"));
  let drawn = "";

  async function draw() {
    const figure = model.get("figure");
    el.style.display = figure ? "" : "none";
    if (!figure || !el.clientWidth) return;
    const template = theme(el);
    const state = `${el.clientWidth} ${template.layout.font.color} ${figure}`;
    if (state === drawn) return;
    drawn = state;
    const { data, layout } = JSON.parse(figure);
    await Plotly.react(plot, data, { ...layout, template, width: el.clientWidth }, CONFIG);
    plot.removeAllListeners("plotly_click");
    plot.on("plotly_click", ({ points: [point] }) => model.send({ x: point.x, y: point.y, data: point.customdata }));
  }

  const resized = new ResizeObserver(() => requestAnimationFrame(draw));
  resized.observe(el);
  // A theme's stylesheet arrives some time after its name is set.
  const redraw = () => [0, 300, 1500].forEach((delay) => setTimeout(draw, delay));
  const rethemed = new MutationObserver(redraw);
  rethemed.observe(document.body, { attributeFilter: ["data-jp-theme-name"] });
  model.on("change:figure", draw);
  draw();

  return () => {
    resized.disconnect();
    rethemed.disconnect();
    model.off("change:figure", draw);
    Plotly.purge(plot);
  };
}

export default { render };
