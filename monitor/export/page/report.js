// The report of a capture: the same views, over the calls that the file holds.

const REPORTED_CALLS = 500;
const digitsOf = (text) => text.replace(/[\s+().\-/]/g, "");

// A file has no monitor to ask, so it searches by itself: for part of a number, or of anything that a call shows.
function matches(call, text) {
  const words = [
    ...[call.caller, call.callee, call.verdict, ...call.call_ids, ...call.parties.map(({ user_agent }) => user_agent)],
    ...call.findings.flatMap(({ kind, host }) => [kindOf(kind), spaced(kind), host]),
    ...call.streams.flatMap(({ src, dst, ssrc, group, codec, cause }) => [src, dst, ssrc, group, codec, spaced(cause)]),
  ];
  const digits = digitsOf(text), numbers = SIDES.filter((side) => call[side]).map((side) => digitsOf(nameOf(call, side)));
  const isNumber = (number) => number.includes(digits) || (number.length >= 7 && digits.endsWith(number.replace(/^0+/, "")));
  return words.some((word) => spaced(word)?.toLowerCase().includes(spaced(text))) || (/^\d+$/.test(digits) && numbers.some(isNumber));
}

function AllCalls({ q = "", replace }) {
  const text = q.trim().toLowerCase(), calls = text ? data.calls.filter((call) => matches(call, text)) : data.calls;
  const tile = (verdict, count = data.calls.filter((call) => call.verdict === verdict).length) =>
    html`<${Tile} value=${count} name=${verdict} colour=${count ? COLOURS[verdict] : "grey"} />`;
  return html`
    <${Warnings} warnings=${data.warnings} />
    <div class="tiles">
      <${Tile} value=${data.calls.length} name="calls in the capture" />${["bad", "poor", "failed"].map((verdict) => tile(verdict))}
    </div>
    <div class="filters" role="search">
      <${SearchBox} value=${q} hint=${SEARCH_HINT} onChange=${(q) => replace(link("calls", { q }))} />
    </div>
    <${CallList} rows=${calls.slice(0, REPORTED_CALLS).map((call) => ({ call }))}>
      ${!calls.length && "No calls."}
      ${calls.length > REPORTED_CALLS && `The worst ${REPORTED_CALLS} of ${counted(calls.length, "call")}.`}
    <//>
  `;
}

function Report() {
  const [place, replace] = usePlace(), call = data.calls.find(({ id }) => id === place.id), back = useRef("#calls");
  if (!call) back.current = location.hash || "#calls";
  return html`<${Frame} title=${data.title} home="#calls" tabs=${data.title}>
    ${call ? html`<${CallView} call=${call} back=${back.current} />` : html`<${AllCalls} q=${place.q} replace=${replace} />`}
  <//>`;
}

start(Report);
