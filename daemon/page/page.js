// Redraws the page from /status once a second. Request ids are anyone's text, so
// everything reaches the document as text nodes, never as markup.
"use strict";

const refreshMillis = 1000;

const byId = (id) => document.getElementById(id);
const { bytes } = kilnWaterfall;
const waterfall = kilnWaterfall(byId("waterfall"));

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function seconds(s) {
  if (s < 120) return `${s.toFixed(s < 1 ? 2 : 1)} s`;
  return s < 7200 ? `${Math.round(s / 60)} min` : `${Math.round(s / 3600)} h`;
}

const sensor = (value, unit) => (value === undefined ? "–" : `${Math.round(value)} ${unit}`);

// columns maps each heading to a function from an item to its cell.
function drawTable(id, items, columns) {
  const headings = Object.keys(columns);
  const rows = items.map((item) => headings.map((h) => element("td", {}, columns[h](item))));
  if (!rows.length) rows.push([element("td", { className: "none", colSpan: headings.length }, "None")]);
  rows.unshift(headings.map((h) => element("th", {}, h)));
  byId(id).replaceChildren(...rows.map((cells) => element("tr", {}, ...cells)));
}

function draw(status, chart) {
  const { memory, counters } = status;
  const rejected = status.keys.filter((k) => k.origin !== "published").map((k) => `${k.circuit_id} (${k.origin})`);
  byId("warning").textContent = rejected.length ? `The network rejects proofs under these keys: ${rejected.join(", ")}` : "";
  byId("summary").textContent = `${status.kiln_version} · up ${seconds(status.uptime_secs)} · ` +
    `${bytes(memory.used_bytes)} of ${bytes(memory.total_bytes)} reserved · ` +
    `${counters.total_refused} refused · ${counters.total_cancelled} cancelled · ` +
    `${counters.total_dropped_uploads} uploads and ${counters.total_dropped_log_lines} log lines dropped`;
  drawTable("queues", status.queues, {
    Proof: (q) => q.proof_kind,
    Waiting: (q) => q.pending + q.waiting_calls,
    Running: (q) => q.in_progress,
    Done: (q) => counters.completed_by_kind[q.proof_kind],
    Failed: (q) => counters.failed_by_kind[q.proof_kind],
  });
  drawTable("keys", status.keys, {
    Circuit: (k) => k.circuit_id,
    Form: (k) => k.form,
    Origin: (k) => k.origin,
    "On cards": (k) => bytes(k.device_bytes),
    "On host": (k) => bytes(k.host_bytes),
    "In use": (k) => (k.jobs ? "yes" : "no"),
  });
  const { fallback } = status;
  drawTable("prover", [status.prover], {
    Process: (p) => p.pid || "none",
    Restarts: (p) => p.restarts,
    "Last restart": (p) => (p.restarts ? `${new Date(p.last_restart).toLocaleString()}: ${p.last_restart_reason}` : "–"),
    Fallback: () => (fallback ? `${fallback.address}: ${fallback.fault || "it can prove"}` : "–"),
  });
  drawTable("clients", status.clients, {
    Client: (c) => c.peer,
    Connected: (c) => seconds(c.connected_secs),
    Calls: (c) => c.calls,
    Open: (c) => c.open_calls,
  });
  drawTable("cards", status.gpus, {
    Card: (g) => `${g.ordinal}: ${g.name}`,
    State: (g) => (g.in_service ? g.current_proof_kind || "idle" : `out of service: ${g.fault}`),
    Job: (g) => g.current_job_id,
    "Free memory": (g) => (g.vram_total_bytes ? `${bytes(g.vram_free_bytes)} of ${bytes(g.vram_total_bytes)}` : "–"),
    Busy: (g) => sensor(g.sensors.utilization_percent, "%"),
    Power: (g) => sensor(g.sensors.power_watts, "W"),
    Temperature: (g) => sensor(g.sensors.temperature_celsius, "°C"),
    Faults: (g) => (g.ungrouped ? `${g.faults}; proves partitions alone` : g.faults),
  });
  byId("waterfall").hidden = !chart.spans;
  byId("quiet").hidden = Boolean(chart.spans);
  if (chart.spans) waterfall.show(chart);
  drawTable("jobs", status.jobs, {
    Job: (j) => j.job_id,
    Request: (j) => j.request_id,
    Proof: (j) => j.proof_kind,
    Sectors: (j) => j.sectors ?? "",
    State: (j) => (j.started ? "running" : "waiting"),
    Age: (j) => seconds(j.age_secs),
  });
  drawTable("failures", status.recent_failures, {
    Time: (f) => new Date(f.time).toLocaleString(),
    Job: (f) => f.job_id,
    Request: (f) => f.request_id,
    Proof: (f) => f.proof_kind,
    Sectors: (f) => f.sectors ?? "",
    Reason: (f) => f.error,
  });
}

async function get(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(5 * refreshMillis) });
  return response.json();
}

async function refresh() {
  let state = "unreachable";
  try {
    const [status, chart] = await Promise.all([get("status"), get("chart.json")]);
    draw(status, chart);
    state = status.state;
  } catch (error) {
    console.warn(error);
  }
  byId("state").textContent = byId("state").dataset.state = state;
  document.body.classList.toggle("stale", state === "unreachable");
  setTimeout(refresh, refreshMillis);
}

refresh();
