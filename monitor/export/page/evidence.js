// The evidence that was kept of a call: its pcap, and the audio of each finding.

const LEAD_SECONDS = 3, LONGEST_CLIP_SECONDS = 30;

// The worst stream of the voice that suffered, and the one that comes back on the same hop.
function streamsToPlay(call, finding) {
  const during = call.streams.filter((stream) =>
    stream.packets && overlaps(finding, secondsInto(call, stream.started_at), secondsInto(call, stream.ended_at)));
  const first = during.find(({ side }) => side === finding.side) ?? during[0] ?? call.streams[0];
  return first ? `${first.src} ${first.dst}` : "";
}

function Player({ call, finding }) {
  const [{ source, problem, isLoading }, setState] = useState({});
  useEffect(() => () => source && URL.revokeObjectURL(source), [source]);
  if (finding.severity !== "bad") return null;
  async function load() {
    setState({ isLoading: true });
    const start = timeInto(call, finding.start_seconds - LEAD_SECONDS) / 1000;
    const seconds = Math.min(finding.end_seconds - finding.start_seconds + 2 * LEAD_SECONDS, LONGEST_CLIP_SECONDS);
    try {
      const response = await request(`evidence/${call.id}.wav`, { start, seconds, between: streamsToPlay(call, finding) });
      setState(response ? { source: URL.createObjectURL(await response.blob()) } : { problem: "The evidence is gone." });
    } catch (error) {
      setState({ problem: error instanceof Refusal ? `Cannot play this: ${error.message}.` : "The monitor is not answering." });
    }
  }
  if (source) return html`<audio controls autoplay src=${source}></audio>`;
  return html`<p class="line">
    <button type="button" disabled=${isLoading} onClick=${load}>▶ Play this moment</button><small role="status">${problem}</small>
  </p>`;
}

const Download = ({ call, evidence }) =>
  html`<p><a href=${urlOf(`evidence/${call.id}.pcap`)} download>Download the pcap</a> <small>${Math.ceil(evidence.bytes / 1000).toLocaleString()} kB</small></p>`;
