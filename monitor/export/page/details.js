// The lower part of a call's view: the conversation, each stream's figures, and the SIP ladder.

function Conversation({ call }) {
  if (call.parties.every(({ speech_seconds }) => speech_seconds == null)) return null;
  const row = (side, party = partyOf(call, side)) => html`<tr>
    <th scope="row">The ${side} <small>${nameOf(call, side)}</small></th>
    <td>${unless(duration)(party.speech_seconds)}</td><td>${tenths(party.response_seconds)}</td>
    <td>${party.interruptions ?? "–"}</td>
  </tr>`;
  return html`<${Card} heading="Conversation">
    <table>
      <thead><tr><td></td><th>Talked for</th><th>Usual wait to answer</th><th>Interrupted the other</th></tr></thead>
      <tbody>${SIDES.map((side) => row(side))}</tbody>
    </table>
  <//>`;
}

function StreamFigures({ call, stream }) {
  const { reported, reference } = stream, count = unless((packets) => packets.toLocaleString());
  const facts = {
    Codec: stream.codec,
    Packets: stream.ssrc && count(stream.packets),
    "Lost before the tap": stream.ssrc && `${count(stream.lost)} (${percent(lossOf(stream))})`,
    "Too late to play": stream.ssrc && count(stream.late),
    "Lost, says the receiver": count(reported?.lost),
    "Missed by the capture": stream.capture_lost ? count(stream.capture_lost) : null,
    Jitter: milliseconds(stream.jitter_mean_seconds),
    "Round trip": milliseconds(stream.round_trip_seconds),
    Delay: milliseconds(stream.delay_seconds),
    "Lowest MOS": rating(stream.mos_min),
    "This hop's MOS": rating(stream.hop_mos),
    "Network MOS": rating(stream.network_mos),
    "Scored against": stream.method && (reference === "leg" ? "an earlier leg" : (reference ?? "no reference")),
    Scale: stream.scale,
    Group: stream.group,
    "User agent": stream.user_agent,
    "Ended by": spaced(stream.end_reason),
  };
  return html`<div class="stream stack">
    <div class="line">
      <${Mos} mos=${stream.mos} />
      <h3 class="grow">${voiceOf(call, stream.side)} <small>${dotted([stream.src, stream.dst].filter(Boolean).join(" → "), stream.ssrc)}</small></h3>
      <small>${kindOf(stream.cause) ?? stateOf(stream)}</small>
    </div>
    <${Facts} of=${facts} />
  </div>`;
}

function Streams({ call }) {
  const figures = (stream) => html`<${StreamFigures} key=${streamKey(stream)} call=${call} stream=${stream} />`;
  const streams = streamsInOrder(call);
  return streams.length > 0 && html`<${Card} heading="Streams">${streams.map(figures)}<//>`;
}

// A column for each host, and an arrow for each message. Times count from the first.
function Ladder({ call }) {
  if (!call.sip.length) return null;
  const isOneHost = call.sip.some(({ src, dst }) => hostOf(src) === hostOf(dst)), columnOf = isOneHost ? String : hostOf;
  const seen = [...new Set(call.sip.flatMap(({ src, dst }) => [src, dst].map(columnOf)))];
  const path = hopsOf(call).flatMap(({ near, far }) => [near, far]);
  const columns = seen.every((host) => path.includes(host)) ? [...new Set(path)].filter((host) => seen.includes(host)) : seen;
  const step = ({ seconds, src, dst, method, status }, index) => {
    const [from, to] = [src, dst].map((address) => 3 + 2 * columns.indexOf(columnOf(address))), gridRow = index + 2;
    const colour = status >= 400 && status !== 401 && status !== 407 ? "red" : status ? "grey" : "blue";
    return html`
      <small style=${{ gridRow, gridColumn: 1 }} title=${instant(timeInto(call, seconds))}>${(seconds - call.sip[0].seconds).toFixed(2)} s</small>
      <div class="arrow ${from < to ? "caller" : "callee"} ${colour}" title="${src} → ${dst}"
        style=${{ gridRow, gridColumn: `${Math.min(from, to)} / ${Math.max(from, to)}` }}>
        <span>${status ? `${status} (${method})` : method}</span><i></i>
      </div>`;
  };
  const heading = (name, index) => html`<b style=${{ gridRow: 1, gridColumn: `${2 + 2 * index} / span 2` }}>${name}</b>`;
  const setUp = call.setup_seconds != null && `set up in ${call.setup_seconds.toFixed(2)} s`;
  return html`<${Card} heading=${html`SIP <small>${dotted(`from ${clock(timeInto(call, call.sip[0].seconds))}`, setUp)}</small>`}>
    <div class="ladder" style=${{ gridTemplateColumns: `max-content repeat(${2 * columns.length}, minmax(3.2rem, 8rem))` }}>
      ${columns.map(heading)}${call.sip.map(step)}
    </div>
  <//>`;
}
