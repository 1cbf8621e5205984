// A call on one axis of time: who spoke, each stream's scores, and the findings as bands.

const SHORTEST_ZOOM_SECONDS = 5, ZOOM_MARGIN_SECONDS = 5, SHORTEST_DRAG_PIXELS = 8;
const SCORES = [
  { field: "mos", name: "MOS", colour: "blue" },
  { field: "network_mos", name: "Network MOS", colour: "grey" },
];
const DIMENSIONS = [
  { field: "noisiness", name: "Noisiness", colour: "orange" },
  { field: "discontinuity", name: "Discontinuity", colour: "purple" },
  { field: "coloration", name: "Coloration", colour: "teal" },
  { field: "loudness", name: "Loudness", colour: "grey" },
];
const LOSS = [{ field: "loss_ratio", name: "Packet loss", colour: "red", format: percent }];

const bandOf = (finding) => ({ ...finding, colour: COLOURS[finding.severity], label: kindOf(finding.kind) });
const spanOf = (finding) => `${duration(finding.start_seconds)} to ${duration(finding.end_seconds)}`;

function Speech({ call, axis }) {
  const lane = (side, index) => {
    const spurts = (partyOf(call, side)?.speech ?? []).filter(([start, end]) => end > axis.from && start < axis.to);
    const path = spurts.map(([start, end]) => `M${axis.x(start)},${29 + 18 * index}H${axis.x(end)}`).join("");
    return html`<text x="0" y=${33 + 18 * index}>${side}</text><path class="speech ${index ? "teal" : "blue"}" d=${path} />`;
  };
  const hasSpeech = call.parties.some(({ speech }) => speech.length);
  if (!hasSpeech && !call.findings.length) return null;
  return html`<div>
    <h3>${hasSpeech ? "Who spoke" : "Findings"}</h3>
    <svg width=${axis.width} height="60" role="img" aria-label="Who spoke, and the findings">
      <${Bands} axis=${axis} bands=${call.findings.map(bandOf)} top=${17} height=${42} />${hasSpeech && SIDES.map(lane)}
    </svg>
  </div>`;
}

function StreamLane({ call, stream, hasDimensions, ...shared }) {
  const offset = secondsInto(call, stream.started_at), end = secondsInto(call, stream.ended_at), ticks = [1, 3, 5];
  const timeline = stream.timeline.map((step) => ({
    ...step,
    start_seconds: step.start_seconds + offset,
    end_seconds: Math.max(Math.min(step.end_seconds + offset, end), step.start_seconds + offset),
  }));
  const faults = findingsOn(call, stream.side, hostOf(stream.src)).filter(({ severity }) => severity !== "note");
  const bands = faults.map((finding) => ({ ...bandOf(finding), label: null }));
  const mostLoss = timeline.reduce((most, step) => Math.max(most, step.loss_ratio ?? 0), 0);
  Object.assign(shared, { timeline, bands });
  return html`<div>
    <h3>${voiceOf(call, stream.side)} <small>${stream.src}${stream.dst && ` → ${stream.dst}`}</small></h3>
    <${Chart} ...${shared} series=${SCORES} ticks=${ticks} height=${84} />
    ${hasDimensions && html`<${Chart} ...${shared} series=${DIMENSIONS} ticks=${ticks} height=${84} />`}
    ${mostLoss > 0 && html`<${Chart} ...${shared} series=${LOSS} ticks=${[0, Math.ceil(mostLoss * 20) / 20]}
      tick=${(ratio) => `${Math.round(ratio * 100)}%`} height=${48} />`}
  </div>`;
}

function Timeline({ call }) {
  const [zoom, setZoom] = useState(null), [hasDimensions, setDimensions] = useState(false);
  const [cursor, setCursor] = useState(null), [draggedFrom, setDraggedFrom] = useState(null);
  const length = Math.max(lengthOf(call), 1), [from, to] = zoom ?? [0, length], axis = useAxis(from, to);
  const [middle, span] = [(from + to) / 2, to - from];

  function show(middle, span) {
    span = Math.max(span, SHORTEST_ZOOM_SECONDS);
    const start = Math.min(Math.max(middle - span / 2, 0), length - span);
    setZoom(span < length ? [start, start + span] : null);
  }
  const showBetween = (start, end, margin = 0) => show((start + end) / 2, Math.abs(end - start) + 2 * margin);
  const pointer = {
    onPointerDown(event) {
      setCursor(axis.secondsAt(event));
      if (event.button !== 0) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      setDraggedFrom(axis.secondsAt(event));
    },
    onPointerMove: (event) => setCursor(axis.secondsAt(event)),
    onPointerUp(event) {
      const end = axis.secondsAt(event);
      if (draggedFrom != null && Math.abs(axis.x(end) - axis.x(draggedFrom)) > SHORTEST_DRAG_PIXELS) showBetween(draggedFrom, end);
      setDraggedFrom(null);
    },
    onPointerCancel: () => setDraggedFrom(null),
    onPointerLeave: ({ pointerType }) => pointerType === "mouse" && setCursor(null),
  };
  const button = (sign, name, isPossible, onClick) =>
    html`<button type="button" title=${name} aria-label=${name} disabled=${!isPossible} onClick=${onClick}>${sign}</button>`;
  const spells = call.findings.filter(({ severity }) => severity !== "note").toSorted((a, b) => a.start_seconds - b.start_seconds);
  const spell = (finding) => html`<button type="button" class=${COLOURS[finding.severity]}
    onClick=${() => showBetween(finding.start_seconds, finding.end_seconds, ZOOM_MARGIN_SECONDS)}>
    ${kindOf(finding.kind)}, ${spanOf(finding)}
  </button>`;
  const marked = cursor != null && [draggedFrom ?? cursor, cursor].map(axis.x).toSorted((a, b) => a - b);

  return html`<section class="card padded stack">
    <div class="line">
      <h2>Over time</h2>
      <small class="grow" id="shown">
        ${cursor == null ? `${duration(from)} to ${duration(to)}` : `${duration(cursor)}, at ${clock(timeInto(call, cursor))}`}
      </small>
      <div class="buttons">
        ${button("‹", "Earlier", from > 0, () => show(middle - span / 2, span))}
        ${button("›", "Later", to < length, () => show(middle + span / 2, span))}
        ${button("+", "Zoom in", span > SHORTEST_ZOOM_SECONDS, () => show(middle, span / 2))}
        ${button("−", "Zoom out", zoom, () => show(middle, span * 2))}
        ${button("All", "Whole call", zoom, () => setZoom(null))}
      </div>
    </div>
    ${spells.length > 0 && html`<div class="line"><small>Bad spells</small>${spells.map(spell)}</div>`}
    <div class="lanes" ref=${axis.ref} ...${pointer}>
      <${Speech} call=${call} axis=${axis} />
      ${streamsInOrder(call).map((stream) => html`<${StreamLane} key=${streamKey(stream)} call=${call} stream=${stream}
        axis=${axis} cursor=${cursor} hasDimensions=${hasDimensions} />`)}
      <${TimeTicks} axis=${axis} />
      ${marked && html`<div class="cursor" style=${{ left: `${marked[0]}px`, width: `${marked[1] - marked[0]}px` }}></div>`}
    </div>
    <label class="soft">
      <input type="checkbox" checked=${hasDimensions} onChange=${() => setDimensions(!hasDimensions)} />
      ${" "}Show noisiness, discontinuity, coloration and loudness
    </label>
  </section>`;
}
