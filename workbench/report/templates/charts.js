const axis = { gridcolor: "#e8eaed", title: { font: { size: 11 } } };
const font = { size: 11, color: "#1c2024", family: getComputedStyle(document.body).fontFamily };
const template = { layout: { font, xaxis: axis, yaxis: axis } };

for (const mark of document.querySelectorAll('data[data-kind="chart"]')) {
  const { data, layout } = JSON.parse(mark.value);
  const plot = mark.appendChild(document.createElement("div"));
  Plotly.newPlot(plot, data, { ...layout, template, width: mark.clientWidth }, { staticPlot: true, typesetMath: false });
}
