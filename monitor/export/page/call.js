// The view of one call: what was wrong, when and on whose side, and then the proof.

const FINDINGS_AT_FIRST = 4;

function FindingLine({ call, finding, Extra }) {
  const { kind, severity, summary, host, group, start_seconds } = finding, side = whoseSide(call, finding);
  const place = [side ? `${side}, ${host}` : host, group !== host && `(${group})`].filter(Boolean).join(" ");
  const started = timeInto(call, start_seconds);
  return html`<li class="finding ${COLOURS[severity]}">
    <p><b>${kindOf(kind)}${severity === "note" && " (a note)"}. </b><span>${summary}.</span></p>
    <dl>
      <div><dt>When</dt><dd>${spanOf(finding)} into the call, from ${clock(started)} ${zoneAt(started)}</dd></div>
      <div><dt>${severity === "note" ? "Where" : "At fault"}</dt><dd>${place}</dd></div>
      ${finding.side && kind !== "talker_echo" && html`<div><dt>Listening</dt><dd>the ${otherSide(finding.side)}, ${nameOf(call, otherSide(finding.side))}</dd></div>`}
    </dl>
    ${Extra && html`<${Extra} call=${call} finding=${finding} />`}
  </li>`;
}

function Findings({ call, Extra, children }) {
  const [showsAll, setShowsAll] = useState(false), more = call.findings.length - FINDINGS_AT_FIRST;
  const line = (finding) =>
    html`<${FindingLine} key="${finding.kind} ${finding.host} ${finding.side} ${Math.round(finding.start_seconds)}"
      call=${call} finding=${finding} Extra=${Extra} />`;
  return html`<section class="card padded stack" id="findings">
    ${call.findings.every(({ severity }) => severity === "note") && html`<p class=${COLOURS[call.verdict]}>${outcomeOf(call)}</p>`}
    ${call.findings.length > 0 && html`<ul class="stack">${call.findings.slice(0, showsAll ? undefined : FINDINGS_AT_FIRST).map(line)}</ul>`}
    ${more > 0 && !showsAll && html`<p><button type="button" onClick=${() => setShowsAll(true)}>Show ${more} more</button></p>`}
    ${children}
  </section>`;
}

// `Extra` is shown under each finding, and the children under them all.
function CallView({ call, back, isLive, Extra, children }) {
  const length = `${duration(lengthOf(call))} ${isLive ? "so far" : call.in_progress ? "when last seen" : "long"}`;
  const about = {
    From: call.caller,
    To: call.callee,
    "Call-ID": (call.call_ids.length ? call.call_ids.join(", ") : call.call_id),
    Monitor: call.monitor,
  };
  return html`
    <a href=${back}>← All calls</a>
    <div>
      <div class="line"><${Badge} word=${call.verdict} /><h1 class="grow">${titleOf(call)}</h1></div>
      <p class="soft">${dotted(instant(call.started_at), length, isLive && "in progress")}</p>
    </div>
    <${Findings} call=${call} Extra=${Extra}>${children}<//>
    <${Path} call=${call} />
    ${(call.streams.length > 0 || call.findings.length > 0) && html`<${Timeline} key=${call.id} call=${call} />`}
    <${Conversation} call=${call} />
    <${Streams} call=${call} />
    <${Ladder} call=${call} />
    <div class="card padded names"><${Facts} of=${about} /></div>
  `;
}
