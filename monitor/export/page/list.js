// A list of calls. Every row has the same height whatever it says, so that no update moves another.

const PAGE_OF_CALLS = 100;

// A row of `/api/live` also has `quality` and `open_findings`: how the call is now.
function CallRow({ call, hasEnded }) {
  const isCurrent = call.quality && !hasEnded, word = isCurrent ? call.quality : call.verdict;
  const isFault = ({ severity }) => severity !== "note";
  const open = (isCurrent ? call.open_findings : call.findings).find(isFault), finding = open ?? call.findings[0];
  const prefix = hasEnded ? "Ended" : call.in_progress && !call.quality ? "Unfinished" : null;
  const kind = finding && (open || !isFault(finding) ? kindOf(finding.kind) : `Earlier: ${kindOf(finding.kind)}`);
  const [stream] = call.streams, timeline = stream?.timeline ?? [];
  const quiet = call.verdict === "good" && stream ? dotted(stream.codec, stream.group, stateOf(stream)) : outcomeOf(call);
  return html`<a class="row call ${hasEnded ? "ended" : ""}" href=${link("", { id: call.id })}>
    <${Badge} word=${word} />
    <div class="who">${titleOf(call)}</div>
    <small class="what">
      ${prefix && `${prefix} · `}${finding && html`<b class=${open && COLOURS[open.severity]}>${kind}. </b>`}
      ${finding?.summary ?? quiet}
    </small>
    <${Sparkline} timeline=${timeline} field=${measured(timeline, "mos") ? "mos" : "network_mos"} colour=${COLOURS[word]} />
    <div class="score" title=${call.mos == null ? "Network MOS" : "MOS"}>
      <${Mos} mos=${call.mos ?? call.network_mos} />${call.mos == null && call.network_mos && html`<small> net</small>`}
    </div>
    <div class="length">${duration(lengthOf(call))}</div>
    <small class="when"><span>${day(call.started_at)}</span> <span>${clock(call.started_at)}</span></small>
  </a>`;
}

// `rows` lists {call, hasEnded}. `action` goes in the heading, and the children at the foot.
function CallList({ rows, action, listRef, children }) {
  return html`<div class="card list" ref=${listRef}>
    <div class="row call head">
      <small class="badge-heading">Verdict</small><div class="who">${action}</div><small class="spark">Trend</small>
      <small class="score">MOS</small><small class="length">Length</small>
      <small class="when">Started, ${zoneAt(Date.now())}</small>
    </div>
    ${rows.map((row) => html`<${CallRow} key=${row.call.id} ...${row} />`)}
    <div class="foot">${children}</div>
  </div>`;
}

// A list that updates. While somebody may be about to choose a row, rows stay where they are and a button offers
// the new order. On a touch screen that is always, since nothing tells that a finger is on its way.
// `memory.rows` holds what is shown, and a new `search` starts afresh. A row in neither `calls` nor `others`
// stays as it was, or is marked as ended if the list is of calls in progress.
function UpdatingList({ memory, search, calls, others = [], inProgress, children }) {
  const list = useRef(), redraw = useRedraw();
  const isInUse = () =>
    !matchMedia("(hover: hover)").matches || !list.current || scrollY > 0 || list.current.matches(":hover, :has(.row:focus)");
  const fresh = calls.map((call) => ({ call }));
  if (memory.search === search && memory.rows.length && isInUse()) {
    const latest = new Map([...others, ...calls].map((call) => [call.id, call]));
    const kept = memory.rows.map(({ call }) =>
      latest.has(call.id) ? { call: latest.get(call.id) } : { call, hasEnded: inProgress });
    const shown = new Set(kept.map(({ call }) => call.id));
    const added = inProgress ? fresh.filter(({ call }) => !shown.has(call.id)) : [];
    memory.rows = [...kept, ...added].slice(0, PAGE_OF_CALLS);
  } else {
    Object.assign(memory, { search, rows: fresh });
  }
  const { rows } = memory, isInOrder = rows.length === calls.length && rows.every(({ call }, at) => call.id === calls[at].id);
  const sort = () => {
    memory.rows = [];
    redraw();
  };
  const action = !isInOrder && html`<button type="button" onClick=${sort}>${inProgress ? "Sort again" : "Show the latest"}</button>`;
  return html`<${CallList} rows=${rows} action=${action} listRef=${list}>${children}<//>`;
}
