// Polls the process. The server writes all the HTML, escaped; this file only puts it in place.
"use strict";

const PERIOD_MS = 1500;
const byId = (id) => document.getElementById(id);
const showOverall = scoreChart(byId("chart"), 180);
const showKey = scoreChart(byId("key-chart"), 140);
const showMap = sampleMap(byId("map"), 250);
const placed = new Map();
let round = 0;
let tookBefore = 0;
let timer, answered, subject;

async function get(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(10000) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

// Leaves alone what has not changed, and what the reader is selecting or pressing.
function place(fragments) {
  const selection = getSelection();
  for (const [id, html] of Object.entries(fragments)) {
    const box = byId(id);
    const held = box.matches(":active") || (!selection.isCollapsed && box.contains(selection.anchorNode));
    if (held || placed.get(id) === html) continue;
    const focused = box.contains(document.activeElement) && document.activeElement.hash;
    box.innerHTML = html;
    placed.set(id, html);
    [...box.querySelectorAll("a")].find((link) => link.hash === focused)?.focus({ preventScroll: true });
  }
}

// Until the reader picks a key, follow the first in the list, and stay with it while no other is worse.
function chooseKey() {
  const name = (hash) => new URLSearchParams(hash.slice(1)).toString();
  const links = [...byId("keys").querySelectorAll("a")];
  const kept = links.find((link) => name(link.hash) === subject && link.className === links[0].className);
  subject = name(location.hash || (kept ?? links[0])?.hash || "");
  for (const link of links) link.ariaCurrent = name(link.hash) === subject ? "true" : null;
}

async function update(mine) {
  const overview = await get(`overview?${new URLSearchParams({ search: byId("search").value })}`);
  if (mine !== round) return;
  place(overview.html);
  showOverall(overview.chart);
  document.title = `${overview.open ? `(${overview.open}) ` : ""}qsp-stream`;

  chooseKey();
  const key = subject && (await get(`key?${subject}`));
  if (mine !== round) return;
  byId("key").hidden = !key;
  if (key) {
    place(key.html);
    showKey({ ...key.chart, subject });
    showMap(key.map && { ...key.map, subject });
  }
}

async function poll() {
  clearTimeout(timer);
  const mine = ++round;
  const started = performance.now();
  let problem = null;
  try {
    await update(mine);
  } catch (error) {
    problem = error;
  }
  if (mine !== round) return;
  if (!problem) answered = `${new Date().toISOString().slice(11, 19)} UTC`;
  document.body.classList.toggle("stale", Boolean(problem));
  byId("link").textContent = problem ? "not connected" : `live · ${answered}`;
  byId("stale").hidden = !problem;
  byId("stale").textContent = problem
    ? `The monitor does not answer (${problem.message}).${answered ? ` This is how things stood at ${answered}.` : ""}`
    : "";
  // Answers take time from scoring, so two slow ones in a row earn a long rest.
  const took = performance.now() - started;
  const rest = 10 * Math.min(took, tookBefore, PERIOD_MS);
  tookBefore = took;
  timer = setTimeout(poll, document.hidden ? 10 * PERIOD_MS : Math.max(rest, PERIOD_MS));
}

byId("search").addEventListener("input", () => {
  clearTimeout(timer);
  round++;
  timer = setTimeout(poll, 200);
});
addEventListener("hashchange", () => poll().then(() => byId("heading").scrollIntoView({ block: "nearest" })));
document.addEventListener("visibilitychange", poll);
poll();
