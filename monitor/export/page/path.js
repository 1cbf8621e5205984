// The diagram of a call: each hop between two hosts, with an arrow for each party's voice.

// A call that never had audio has a record that stands for its streams. Audio that came as samples has no packets.
const wasSeen = ({ packets, audio_fault, timeline }) => packets > 0 || timeline.length > 0 || audio_fault !== "missing";

// Each hop's `near` host is towards the caller. They come in order from the caller to the callee.
function hopsOf(call) {
  const hops = new Map();
  for (const stream of call.streams.filter(({ dst }) => dst)) {
    const [src, dst] = [stream.src, stream.dst].map(hostOf);
    const side = stream.side ?? (hops.has(`${dst} ${src}`) && src !== dst ? "callee" : "caller");
    const [near, far] = side === "caller" ? [src, dst] : [dst, src], key = `${near} ${far}`;
    if (!hops.has(key)) hops.set(key, { near, far, caller: [], callee: [] });
    if (wasSeen(stream)) hops.get(key)[side].push(stream);
  }
  const [first, last] = SIDES.map((side) => partyOf(call, side)?.host);
  if (!hops.size && first && last) return [{ near: first, far: last, caller: [], callee: [] }];
  const waiting = [...hops.values()], ordered = [];
  while (waiting.length) {
    const reached = ordered.at(-1)?.far ?? first;
    const next = waiting.find(({ near }) => near === reached) ?? waiting.find(({ far }) => far !== last) ?? waiting[0];
    ordered.push(...waiting.splice(waiting.indexOf(next), 1));
  }
  return ordered;
}

// The caller's voice along its hops, then the callee's along its own, then any that is on no hop.
function streamsInOrder(call) {
  const hops = hopsOf(call), byStart = (streams) => streams.toSorted((a, b) => a.started_at.localeCompare(b.started_at));
  const along = [...hops.flatMap((hop) => byStart(hop.caller)), ...hops.toReversed().flatMap((hop) => byStart(hop.callee))];
  return [...along, ...call.streams.filter((stream) => !along.includes(stream) && wasSeen(stream))];
}

const streamKey = ({ src, dst, ssrc, started_at }) => [src, dst, ssrc, started_at].join(" ");

// The findings that a voice carries from `sender` on: those that entered there or on an earlier hop.
function findingsOn(call, side, sender) {
  const hosts = hopsOf(call).flatMap(({ near, far }) => [near, far]);
  if (side === "callee") hosts.reverse();
  const hasEntered = ({ host, measures }) =>
    measures.reported_loss_ratio != null ? hosts[hosts.lastIndexOf(host) - 1] === sender : hosts.indexOf(host) <= hosts.indexOf(sender);
  return call.findings.filter((finding) =>
    finding.kind === "talker_echo" // It travels in the other party's stream.
      ? finding.side !== side && hasEntered(finding)
      : !finding.side || (finding.side === side && hasEntered(finding)));
}

// The parties on whose side a finding may lie. If both are on its host, as in a test, its direction tells.
function sidesAtFault(call, { host, kind, side, measures }) {
  const sides = SIDES.filter((side) => partyOf(call, side)?.host === host);
  if (sides.length < 2 || !side) return sides;
  return [kind === "talker_echo" || measures.reported_loss_ratio != null ? otherSide(side) : side];
}

function whoseSide(call, finding) {
  const sides = sidesAtFault(call, finding);
  if (sides.length === 1) return `the ${sides[0]}'s side`;
  return !sides.length && isRelay(call, finding.host) ? "the relay" : null;
}

// Whether one hop ends at it, or at another of its addresses, and the next goes on from there.
// Two hops that share an end are a transfer.
function isRelay(call, host) {
  const hops = hopsOf(call), goesOn = (earlier, later) => earlier.near !== later.near && earlier.far !== later.far;
  return hops.slice(1).some((later, at) => goesOn(hops[at], later) && [hops[at].far, later.near].includes(host));
}

function Host({ call, host, side }) {
  const party = partyOf(call, side), isParty = party?.host === host;
  const isHere = (finding) => finding.host === host && (!isParty || sidesAtFault(call, finding).includes(side));
  const fault = call.findings.find((finding) => finding.severity !== "note" && isHere(finding));
  const role = isParty ? (side === "caller" ? "Caller" : "Callee") : isRelay(call, host) ? "Relay" : "Host";
  return html`<div class="host ${fault ? `faulty ${COLOURS[fault.severity]}` : ""}">
    <b>${role}</b>
    ${isParty && call[side] && html`<span>${nameOf(call, side)}</span>`}
    <small>${host}</small>
    ${isParty && party.user_agent && html`<small>${party.user_agent}</small>`}
    ${fault && html`<b class="blame">Fault entered here</b>`}
  </div>`;
}

function Arrow({ call, side, sender, streams: [worst] }) {
  const fault = findingsOn(call, side, sender).find(({ severity }) => severity !== "note");
  const colour = fault ? COLOURS[fault.severity] : worst?.mos || worst?.network_mos ? "green" : "grey";
  const sound = worst && (worst.mos == null ? stateOf(worst) : `MOS ${rating(worst.mos)}`);
  const about = worst ? dotted(worst.codec, sound, worst.lost && `${percent(lossOf(worst))} lost`) : "no packets seen";
  return html`<div class="arrow ${side} ${colour} ${worst ? "" : "absent"}">
    <b>The ${side}'s voice${fault && `: ${kindOf(fault.kind).toLowerCase()}`}</b><i></i><small>${about}</small>
  </div>`;
}

function Path({ call }) {
  const hops = call.streams.length || call.findings.length ? hopsOf(call) : [];
  const hop = ({ near, far, caller, callee }) => html`<div class="hop" key="${near} ${far}">
    <${Host} call=${call} host=${near} side="caller" />
    <div>
      <${Arrow} call=${call} side="caller" sender=${near} streams=${caller} />
      <${Arrow} call=${call} side="callee" sender=${far} streams=${callee} />
    </div>
    <${Host} call=${call} host=${far} side="callee" />
  </div>`;
  return hops.length > 0 && html`<${Card} heading="Path">${hops.map(hop)}<//>`;
}
