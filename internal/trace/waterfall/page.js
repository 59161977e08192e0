// Fills page.html from its two JSON blocks.
(() => {
  const byId = (id) => document.getElementById(id);
  const analysis = JSON.parse(byId("analysis-data").textContent);
  const steady = analysis.steady_state;
  const { duration, bytes } = kilnWaterfall;
  const percent = (share) => `${(100 * share).toFixed(1)}%`;

  function add(parent, tag, text = "", className = "") {
    return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
  }

  function figure(value, label) {
    const card = add(byId("figures"), "div", "", "card");
    add(card, "b", value);
    add(card, "span", label);
  }

  // A heading that starts with # marks a column of numbers. Returns the rows.
  function table(id, headings, rows) {
    const style = (column) => (headings[column].startsWith("#") ? "number" : "");
    const head = add(add(byId(id), "thead"), "tr");
    headings.forEach((heading, column) => add(head, "th", heading.replace("#", ""), style(column)));
    const body = add(byId(id), "tbody");
    return rows.map((cells) => {
      const row = add(body, "tr");
      cells.forEach((cell, column) => add(row, "td", cell, style(column)));
      return row;
    });
  }

  const period = steady.basis === "run" ? "whole run" : "steady state";
  const perJob = analysis.partitions / analysis.jobs;
  if (analysis.partitions > 0) {
    const alike = steady.basis === "jobs" && analysis.jobs_alike;
    const each = steady.seconds_per_partition * (alike ? perJob : 1);
    const unit = alike ? "proof" : "partition";
    figure(duration(each), `a ${unit}, ${period}`);
    figure(percent(steady.busy_share), `${analysis.busy_from === "kernel" ? "kernels running" : "GPU stage occupied"}, ${period}`);
    if (steady.watts) figure(`${steady.watts.toFixed(0)} W`, `${((steady.watts * each) / 1000).toPrecision(3)} kJ a ${unit}`);
  }
  if (analysis.upload_bytes) figure(bytes(analysis.upload_bytes), `uploaded, ${percent(analysis.upload_hidden_share)} behind kernels`);
  figure(`${analysis.jobs} ${analysis.jobs === 1 ? "job" : "jobs"}`, `${analysis.partitions} partitions in ${duration(analysis.seconds)}`);
  figure(analysis.bottleneck, "bottleneck");

  const chart = kilnWaterfall(byId("chart"));
  chart.show(JSON.parse(byId("chart-data").textContent));
  // A link can open on a period, as in waterfall.html#12.5-20.
  const linked = location.hash.match(/^#([\d.]+)-([\d.]+)$/);
  if (linked) chart.zoom(Number(linked[1]), Number(linked[2]));

  table("stages", ["stage", "#time", "#bytes"], analysis.stages.map((stage) => [
    stage.label,
    duration(stage.seconds_per_partition),
    stage.bytes_per_partition ? bytes(stage.bytes_per_partition) : "",
  ]));
  table("idle", ["cause", "#time", "#share"], steady.idle.map((idle) => [
    idle.cause, duration(idle.seconds), percent(idle.seconds / (steady.end_seconds - steady.start_seconds)),
  ]));
  const gaps = analysis.longest_gaps ?? [];
  table("gaps", ["#at", "#length", "#device", "cause", "partition"], gaps.map((gap) => [
    `${gap.start_seconds.toFixed(3)} s`, duration(gap.seconds), gap.device, gap.cause, `${gap.job} / ${gap.partition}`,
  ])).forEach((row, i) => {
    row.tabIndex = 0;
    row.onclick = () => {
      const margin = Math.max(2 * gaps[i].seconds, 0.01);
      chart.zoom(gaps[i].start_seconds - margin, gaps[i].start_seconds + gaps[i].seconds + margin);
      byId("chart").scrollIntoView({ block: "nearest" });
    };
    row.onkeydown = (event) => event.key === "Enter" && row.click();
  });
  for (const note of analysis.notes ?? []) add(byId("notes"), "p", note);
})();
