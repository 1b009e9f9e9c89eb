"use strict";

const charts = JSON.parse(document.body.dataset.charts);
scoreChart(document.getElementById("chart"), 280)(charts.chart);
document.querySelectorAll(".key").forEach((box, i) => {
  if (charts.keys[i].chart) scoreChart(box.querySelector(".chart"), 170)(charts.keys[i].chart);
  sampleMap(box.querySelector(".map"), 260)(charts.keys[i].map);
});
