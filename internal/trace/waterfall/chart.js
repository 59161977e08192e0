"use strict";

// kilnWaterfall fills an element with a chart of partitions, devices and sensors on
// one time axis. Text from the data reaches the page only as text, never as markup.
const kilnWaterfall = (() => {
  const GUTTER = 150; // width of the labels, left of the plot
  const RIGHT = 14;
  const HAIRLINE = 0.7; // the narrowest bar
  const TALLEST_ROW = 14;
  const TALLEST_WATERFALL = 300;

  // How a partition's row shows each kind of span, bottom layer first.
  const KINDS = {
    input: { label: "reading input", colour: "#a5d8bb", thin: true },
    queue: { label: "queued", colour: "#b6bdca", thin: true },
    worker: { label: "held by a worker", colour: "#9dbcf2", thin: true },
    wait: { label: "semaphore wait", colour: "#e6c65c", thin: true },
    synthesis: { label: "synthesis", colour: "#2fa66a" },
    kernel: { label: "kernels", colour: "#2f62d9" },
    upload: { label: "upload", colour: "#f08a24", lowerHalf: true },
    verify: { label: "verify", colour: "#7d8798" },
  };
  // Kernels take these in order of total time.
  const STAGE_COLOURS = ["#2f62d9", "#17b0c8", "#8a5ce0", "#173a8c", "#86b4f7", "#0e7b8c", "#c3a6f5", "#5a6fa8"];
  const DOWNLOAD = "#d6529b";
  const IDLE = "#e0413a";
  const KEY_LOAD = "#a9805a";

  function duration(seconds) {
    if (seconds >= 100) return `${seconds.toFixed(0)} s`;
    if (seconds >= 0.9995) return `${Number(seconds.toPrecision(3))} s`;
    if (seconds >= 0.0009995) return `${Number((seconds * 1e3).toPrecision(3))} ms`;
    return `${(seconds * 1e6).toFixed(0)} µs`;
  }

  function bytes(n) {
    const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
    return `${Number((n / 1024 ** power).toPrecision(3))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
  }

  // roundUp returns the least of 1, 2 and 5 times a power of ten that is at least x.
  function roundUp(x) {
    const power = 10 ** Math.floor(Math.log10(x));
    return power * [1, 2, 5, 10].find((step) => step * power >= x);
  }

  function groupBy(items, key) {
    const groups = new Map();
    for (const item of items) {
      if (!groups.has(key(item))) groups.set(key(item), []);
      groups.get(key(item)).push(item);
    }
    return groups;
  }

  const largest = (items, value) => items.reduce((most, item) => Math.max(most, value(item)), 0);
  const totalTime = (spans) => spans.reduce((sum, span) => sum + span.end - span.start, 0);

  function describe(span) {
    const length = span.end - span.start;
    const lines = [`${KINDS[span.kind]?.label ?? span.kind.replace("_", " ")}${span.name ? `: ${span.name}` : ""}, ${duration(length)}`];
    if (span.bytes) lines.push(`${bytes(span.bytes)} at ${(span.bytes / length / 1e9).toFixed(1)} GB/s`);
    if (span.job) lines.push(`${span.job}, partition ${span.partition}`);
    return lines;
  }

  // A Painter draws on the plot for one view of the time axis.
  class Painter {
    constructor(context, width, view, style) {
      Object.assign(this, { context, width, view, ink: style.color, family: style.fontFamily });
      this.scale = (width - GUTTER - RIGHT) / (view.end - view.start);
    }
    x(time) {
      return Math.min(this.width - RIGHT, Math.max(GUTTER, GUTTER + (time - this.view.start) * this.scale));
    }
    time(x) {
      return this.view.start + (x - GUTTER) / this.scale;
    }
    sees(span) {
      return span.end >= this.view.start && span.start <= this.view.end;
    }
    box(x, y, width, height, colour = this.ink, alpha = 1) {
      Object.assign(this.context, { fillStyle: colour, globalAlpha: alpha });
      this.context.fillRect(x, y, width, height);
    }
    text(text, x, y, { align = "left", alpha = 0.68, weight = 400, size = 11, colour = this.ink, maxWidth = Infinity } = {}) {
      const font = `${weight} ${size}px ${this.family}`;
      Object.assign(this.context, { fillStyle: colour, globalAlpha: alpha, textAlign: align, textBaseline: "middle", font });
      let shown = text.slice(-80);
      while (shown.length > 2 && this.context.measureText(shown).width > maxWidth) shown = `…${shown.slice(2)}`;
      this.context.fillText(shown, x, y);
    }
    // bars draws spans, sorted by start. Close neighbours of one colour become one bar,
    // or antialiasing would show seams as gaps. A bar is as pale as it is sparse, so that
    // a train of brief spans does not pass for a long one.
    bars(spans, y, height, colourOf, labelled = false) {
      const bars = [];
      const lastOfColour = new Map();
      for (const span of spans) {
        if (!this.sees(span)) continue;
        const [left, right, colour] = [this.x(span.start), this.x(span.end), colourOf(span)];
        const brief = right - left < HAIRLINE;
        const last = lastOfColour.get(colour);
        const near = last && left - last.right < (brief && last.brief ? 3 : 0.5);
        // A step that is wide enough for its name keeps a bar of its own.
        if (near && (!labelled || last.label === span.name || (right - left < 30 && (last.filled < 30 || last.label === span.group)))) {
          if (last.label !== span.name) last.label = span.group;
          last.filled += Math.max(0, right - Math.max(left, last.right));
          last.right = Math.max(last.right, right);
          last.brief &&= brief;
        } else {
          bars.push({ left, right, colour, label: span.name, brief, filled: right - left });
          lastOfColour.set(colour, bars.at(-1));
        }
      }
      bars.sort((a, b) => b.filled - a.filled); // short bars stay visible on long ones
      for (const { left, right, colour, filled } of bars) {
        const alpha = right - left < HAIRLINE ? 1 : Math.max(0.12, filled / (right - left));
        this.box(left, y, Math.max(right - left, HAIRLINE), height, colour, alpha);
      }
      for (const { left, filled, label } of labelled ? bars : []) {
        if (label && filled > 6.5 * label.length + 8) this.text(label, left + 4, y + height / 2, { colour: "#fff", alpha: 1, size: 10 });
      }
    }
    // under returns the shortest span that is within two pixels of a time.
    under(spans, time) {
      const near = spans.filter((span) => span.start - 2 / this.scale <= time && time <= span.end + 2 / this.scale);
      return near.sort((a, b) => a.end - a.start - (b.end - b.start))[0];
    }
  }

  // Each band of the chart has a height, draw(painter, y) and probe(painter, time, dy),
  // which returns the lines of a tooltip.

  function axisBand(steady) {
    return {
      height: steady ? 36 : 20,
      draw(p, y, chartHeight) {
        const step = roundUp(80 / p.scale);
        for (let tick = Math.ceil(p.view.start / step); tick * step <= p.view.end; tick++) {
          const x = p.x(tick * step);
          p.text(`${(tick * step).toFixed(Math.max(0, -Math.floor(Math.log10(step))))} s`, x, y + 8, { align: "center" });
          p.box(Math.round(x), y + 17, 1, chartHeight, p.ink, 0.07);
        }
        if (!steady || !p.sees(steady)) return;
        const [left, right] = [p.x(steady.start), p.x(steady.end)];
        p.box(left, y + 19, right - left, 15, p.ink, 0.08);
        if (right - left > 80) p.text("steady state", (left + right) / 2, y + 27, { align: "center", size: 10 });
      },
    };
  }

  function headingBand(title, legend) {
    return {
      height: 30,
      draw(p, y) {
        p.text(title, 0, y + 18, { alpha: 1, weight: 600, size: 13 });
        let x = GUTTER;
        for (const { label, colour } of legend) {
          p.box(x, y + 13, 10, 10, colour);
          p.text(label, x + 14, y + 18);
          x += 30 + p.context.measureText(label).width;
        }
      },
    };
  }

  // The waterfall has a row for each partition in view, so zooming makes rows taller.
  function waterfallBand(spans, hasKernels) {
    const began = (job) => (job.find((span) => span.kind !== "input") ?? job[0]).start;
    const jobs = [...groupBy(spans, (span) => span.job).values()].sort((a, b) => began(a) - began(b));
    const partitions = jobs.flatMap((job) => [...groupBy(job, (span) => span.partition).values()].map((own) => ({
      job: own[0].job, partition: own[0].partition, spans: own, byKind: groupBy(own, (span) => span.kind),
    })));
    const height = Math.min(TALLEST_WATERFALL, TALLEST_ROW * partitions.length);
    const layOut = (p) => {
      const rows = partitions.filter(({ spans }) => spans.some((span) => p.sees(span)));
      return { rows, pitch: Math.min(2 * TALLEST_ROW, height / rows.length) };
    };
    function drawRow(p, row, y, thickness) {
      for (const [kind, { colour, thin, lowerHalf }] of Object.entries(KINDS)) {
        const isThin = thin && (hasKernels || kind !== "worker");
        const size = isThin ? Math.max(thickness / 3, 1) : lowerHalf ? thickness / 2 : thickness;
        p.bars(row.byKind.get(kind) ?? [], y + (thickness - size) / (lowerHalf ? 1 : 2), size, () => colour);
      }
    }
    return {
      height,
      draw(p, y) {
        const { rows, pitch } = layOut(p);
        let labelled = -Infinity;
        rows.forEach((row, i) => {
          const top = y + i * pitch;
          const newJob = row.job !== rows[i - 1]?.job;
          if (newJob && pitch > 3) p.box(0, Math.round(top) - 1, p.width - RIGHT, 1, p.ink, 0.09);
          if ((newJob || pitch >= 12) && top - labelled >= 12) {
            p.text(pitch >= 12 ? `${row.job} / ${row.partition}` : row.job, 0, top + Math.max(pitch / 2, 7), { maxWidth: GUTTER - 8 });
            labelled = top;
          }
          drawRow(p, row, top, Math.max(pitch * 0.8, 0.7));
        });
      },
      probe(p, time, dy) {
        const { rows, pitch } = layOut(p);
        const span = p.under(rows[Math.floor(dy / pitch)]?.spans ?? [], time);
        return span && describe(span);
      },
    };
  }

  function spanBand(label, spans, colourOf, height = 14) {
    return {
      height: height + 4,
      draw(p, y) {
        p.text(label, 0, y + 2 + height / 2);
        p.box(GUTTER, y + 2, p.width - GUTTER - RIGHT, height, p.ink, 0.035);
        p.bars(spans, y + 2, height, colourOf, true);
      },
      probe(p, time) {
        const span = p.under(spans, time);
        return span && describe(span);
      },
    };
  }

  // Each series is {label, colour, points}, and each point [time, value].
  function sensorBand(label, unit, series, fullScale) {
    const [height, top] = [58, 10];
    const most = largest(series, ({ points }) => largest(points, ([, value]) => value));
    const step = roundUp(Math.max(most, 0.1) / 8);
    const ceiling = fullScale ?? Number((step * Math.max(1, Math.ceil(most / step))).toPrecision(3));
    function plot(p, y, { colour, points }) {
      const { context } = p;
      const x = (time) => GUTTER + (time - p.view.start) * p.scale;
      context.beginPath();
      for (const [time, value] of points) context.lineTo(x(time), y + height - ((height - top) * value) / ceiling);
      Object.assign(context, { strokeStyle: colour, fillStyle: colour, globalAlpha: 1, lineWidth: 1.2, lineJoin: "round" });
      context.stroke();
      context.lineTo(x(points.at(-1)[0]), y + height);
      context.lineTo(x(points[0][0]), y + height);
      context.globalAlpha = 0.16;
      context.fill();
    }
    return {
      height: height + 2,
      draw(p, y) {
        p.text(label, 0, y + (top + height) / 2);
        for (const [value, at] of [[`${ceiling} ${unit}`, top], ["0", height]]) {
          p.text(value, GUTTER - 6, y + at + (at === top ? 3 : -4), { align: "right", size: 10, alpha: 0.5 });
          p.box(GUTTER, y + at, p.width - GUTTER - RIGHT, 1, p.ink, 0.1);
        }
        p.context.save();
        p.context.beginPath();
        p.context.rect(GUTTER, y, p.width - GUTTER - RIGHT, height + 2);
        p.context.clip();
        series.forEach((one) => plot(p, y, one));
        p.context.restore();
      },
      probe: (p, time) => series.map(({ label, points }) => {
        const [, value] = points.reduce((a, b) => (Math.abs(b[0] - time) < Math.abs(a[0] - time) ? b : a));
        return `${label}: ${Number(value.toPrecision(3))} ${unit}`;
      }),
    };
  }

  function sensorBands(samples) {
    const series = (label, colour, column, divisor = 1) => ({
      label, colour, points: samples.filter((row) => row[column] >= 0).map((row) => [row[0], row[column] / divisor]),
    });
    return [
      ["utilisation", "%", [series("utilisation", KINDS.kernel.colour, 2)], 100],
      ["power", "W", [series("power", "#8a5ce0", 3)]],
      ["PCIe rx and tx", "GB/s", [series("rx (upload)", KINDS.upload.colour, 4, 1e9), series("tx (download)", DOWNLOAD, 5, 1e9)]],
    ].flatMap(([label, unit, all, fullScale]) => {
      const reported = all.filter(({ points }) => points.length > 0);
      return reported.length > 0 ? [sensorBand(label, unit, reported, fullScale)] : [];
    });
  }

  function deviceBands(device, spans, gaps, samples, kernelColours) {
    const byKind = groupBy(spans, (span) => span.kind);
    const bands = [headingBand(`Device ${device}`, [...kernelColours].map(([label, colour]) => ({ label, colour })))];
    if (byKind.has("kernel")) bands.push(spanBand("kernels", byKind.get("kernel"), (span) => kernelColours.get(span.group), 24));
    else bands.push(spanBand("GPU stage", byKind.get("worker") ?? [], () => KINDS.worker.colour, 24));
    for (const [kind, colour] of [["upload", KINDS.upload.colour], ["download", DOWNLOAD]]) {
      if (byKind.has(kind)) bands.push(spanBand(kind, byKind.get(kind), () => colour));
    }
    return [...bands, spanBand("idle", gaps, () => IDLE), ...sensorBands(samples)];
  }

  // colourKernels puts each kernel span in a group, and returns the groups' colours. A card
  // names the steps of one MSM "h-sort", "h-add" and so on, which are too many to tell apart.
  function colourKernels(kernels) {
    for (const span of kernels) span.group = span.name.replace(/^(h|l|a|b1|b2)-.*/, "msm-$1");
    const groups = [...groupBy(kernels, (span) => span.group)].sort(([, a], [, b]) => totalTime(b) - totalTime(a));
    return new Map(groups.map(([group], rank) => [group, STAGE_COLOURS[Math.min(rank, STAGE_COLOURS.length - 1)]]));
  }

  function bandsOf(data) {
    const text = (i) => data.texts[i];
    const all = (data.spans ?? []).map(([start, end, kind, name, job, partition, device, bytes]) => (
      { start, end, kind: text(kind), name: text(name), job: text(job), partition, device, bytes }));
    const gaps = (data.gaps ?? []).map(([start, end, cause, device]) => ({ start, end, kind: "idle", name: text(cause), device }));
    const byKind = groupBy(all, (span) => span.kind);
    const kernelColours = colourKernels(byKind.get("kernel") ?? []);

    const bands = [
      axisBand(data.steady && { start: data.steady[0], end: data.steady[1] }),
      headingBand("Partitions", Object.keys(KINDS).filter((kind) => byKind.has(kind)).map((kind) => KINDS[kind])),
      waterfallBand(all.filter((span) => span.kind in KINDS), byKind.has("kernel")),
    ];
    if (byKind.has("key_load")) bands.push(spanBand("key load", byKind.get("key_load"), () => KEY_LOAD));
    const onDevices = all.filter((span) => ["worker", "kernel", "upload", "download"].includes(span.kind));
    for (const [device, spans] of [...groupBy(onDevices, (span) => span.device)].sort(([a], [b]) => a - b)) {
      const samples = (data.samples ?? []).filter((row) => row[1] === device);
      bands.push(...deviceBands(device, spans, gaps.filter((gap) => gap.device === device), samples, kernelColours));
    }
    return bands;
  }

  class Chart {
    constructor(element) {
      const add = (tag, css) => {
        const child = element.appendChild(document.createElement(tag));
        child.style.cssText = css;
        return child;
      };
      element.style.position = "relative";
      this.canvas = add("canvas", "display:block;width:100%;cursor:crosshair;touch-action:pan-y");
      this.canvas.setAttribute("role", "img");
      this.canvas.setAttribute("aria-label", "Waterfall of partitions, device activity and sensor readings");
      const overlay = "position:absolute;pointer-events:none;display:none;";
      this.cursor = add("div", `${overlay}top:0;bottom:0;background:currentColor;opacity:.22`);
      this.tooltip = add("div", `${overlay}padding:6px 9px;border:1px solid #59647a;border-radius:6px;background:#1b2230;color:#fff;font-size:12px;white-space:pre;z-index:1`);
      this.tooltip.setAttribute("role", "tooltip");
      this.listen();
      let width = 0;
      new ResizeObserver(() => {
        if (width !== (width = element.clientWidth)) this.draw();
      }).observe(element);
      matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
    }

    show(data) {
      this.whole = { start: data.start, end: Math.max(data.end, data.start + 0.001) };
      this.bands = bandsOf(data);
      this.draw();
    }

    // zoom shows a period, moved inside the run if need be. Without one it shows all.
    zoom(start, end) {
      const length = Math.max(end - start, 1e-5);
      start = Math.max(this.whole.start, Math.min(start, this.whole.end - length));
      this.view = length < this.whole.end - this.whole.start ? { start, end: start + length } : undefined;
      this.draw();
    }

    draw() {
      const { canvas, bands } = this;
      const width = canvas.clientWidth;
      if (!bands || width <= GUTTER + RIGHT) return;
      const height = bands.reduce((sum, band) => sum + band.height, 0);
      Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
      canvas.style.height = `${height}px`;
      const context = canvas.getContext("2d");
      context.scale(devicePixelRatio, devicePixelRatio);
      this.painter = new Painter(context, width, this.view ?? this.whole, getComputedStyle(canvas));
      let y = 0;
      for (const band of bands) {
        band.draw(this.painter, y, height);
        y += band.height;
      }
    }

    listen() {
      const on = (type, handle) => this.canvas.addEventListener(type, (event) => this.painter && handle(event), { passive: false });
      on("pointerdown", (event) => {
        this.dragFrom = event.offsetX;
        this.canvas.setPointerCapture(event.pointerId);
      });
      on("pointerup", (event) => {
        const [left, right] = [this.dragFrom, event.offsetX].sort((a, b) => a - b);
        this.dragFrom = undefined;
        if (right - left > 4) this.zoom(this.painter.time(left), this.painter.time(right));
        this.point(event);
      });
      on("pointercancel", () => (this.dragFrom = undefined));
      on("pointermove", (event) => this.point(event));
      on("pointerleave", () => (this.cursor.style.display = this.tooltip.style.display = "none"));
      on("dblclick", () => this.zoom());
      on("wheel", (event) => {
        const { view, scale } = this.painter;
        if (event.ctrlKey) { // also a pinch on a touchpad
          const [pivot, factor] = [this.painter.time(event.offsetX), 1.004 ** event.deltaY];
          this.zoom(pivot + (view.start - pivot) * factor, pivot + (view.end - pivot) * factor);
        } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
          const shift = (event.deltaX || event.deltaY) / scale;
          this.zoom(view.start + shift, view.end + shift);
        } else {
          return;
        }
        event.preventDefault();
      });
    }

    // point moves the cursor, or stretches it during a drag, and fills the tooltip.
    point({ offsetX: x, offsetY: y }) {
      const { painter, cursor, tooltip } = this;
      const from = this.dragFrom ?? x;
      const display = x >= GUTTER ? "block" : "none";
      Object.assign(cursor.style, { display, left: `${Math.min(from, x)}px`, width: `${Math.abs(x - from) + 1}px` });
      let dy = y;
      const band = this.bands.find(({ height }) => dy < height || ((dy -= height), false));
      const time = painter.time(x);
      tooltip.textContent = [...(band?.probe?.(painter, time, dy) ?? []), `at ${time.toFixed(3)} s`].join("\n");
      Object.assign(tooltip.style, { display, top: `${y + 16}px` });
      tooltip.style.left = `${Math.max(0, Math.min(x + 12, painter.width - tooltip.offsetWidth))}px`;
    }
  }

  return Object.assign((element) => new Chart(element), { duration, bytes });
})();
