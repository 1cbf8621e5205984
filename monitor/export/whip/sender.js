// Sends the microphone or the prompt to /whip, and shows the score of that call from its start.

const POLL_MILLISECONDS = 1000, PATIENCE_MILLISECONDS = 10_000, SILENT_SECONDS = 6;
const DETAILS = {
  Cause: (stream) => stream.cause?.replaceAll("_", " "),
  "Lowest MOS": (stream) => stream.mos_min?.toFixed(2),
  Method: (stream) => stream.method?.replaceAll("_", " "),
  Noisiness: (stream) => stream.noisiness?.toFixed(2),
  Discontinuity: (stream) => stream.discontinuity?.toFixed(2),
  Coloration: (stream) => stream.coloration?.toFixed(2),
  Loudness: (stream) => stream.loudness?.toFixed(2),
  "Network MOS": (stream) => stream.network_mos?.toFixed(2),
  Codec: (stream) => stream.codec,
};
// By the name of the error that `getUserMedia` raises.
const MICROPHONE_ADVICE = {
  NotAllowedError: "This page may not use the microphone. Allow it in the site's settings, beside the address, and try again.",
  NotFoundError: "No microphone was found. Plug one in and try again, or send the test prompt.",
  NotReadableError: "The microphone cannot be opened. Close any other program that is using it, and try again.",
};
const MUTED = "No speech is arriving. Say something, and check that the microphone is not muted and is the right one.";

const element = (id) => document.getElementById(id);
const write = (id, text) => (element(id).textContent = text ?? "");

// The response, or null if there is no such thing. Only the monitor's own plain text is shown, not a proxy's page.
async function request(path, signal, options) {
  const patience = AbortSignal.timeout(PATIENCE_MILLISECONDS);
  // The origin leaves out any user name and password in the address bar, which fetch would refuse.
  const response = await fetch(location.origin + path, { ...options, signal: AbortSignal.any([signal, patience]) })
    .catch(() => Promise.reject(new Error("The monitor is not answering.")));
  if (response.ok || response.status === 404) return response.ok ? response : null;
  const isPlain = response.headers.get("Content-Type")?.startsWith("text/plain");
  throw new Error(isPlain ? await response.text() : `The monitor is not answering (HTTP ${response.status}).`);
}

// Calls `release` when the test ends, or now if it has ended meanwhile.
function atEnd(signal, release) {
  if (signal.aborted) release();
  signal.throwIfAborted();
  signal.addEventListener("abort", release);
}

async function microphone(signal) {
  if (!navigator.mediaDevices) throw new Error("Browsers give the microphone only to localhost or HTTPS.");
  const on = element("processing").checked;
  const audio = { echoCancellation: on, noiseSuppression: on, autoGainControl: on };
  const stream = await navigator.mediaDevices.getUserMedia({ audio }).catch(({ name }) => {
    throw new Error(MICROPHONE_ADVICE[name] ?? MICROPHONE_ADVICE.NotReadableError);
  });
  const [track] = stream.getAudioTracks();
  atEnd(signal, () => track.stop());
  return track;
}

async function prompt(signal) {
  const context = new AudioContext({ sampleRate: 48000, latencyHint: "playback" });
  atEnd(signal, () => context.close());
  const buffer = await context.decodeAudioData(await (await request("/send/prompt.flac", signal)).arrayBuffer());
  const source = new AudioBufferSourceNode(context, { buffer, loop: true });
  const destination = source.connect(context.createMediaStreamDestination());
  source.start();
  return destination.stream.getAudioTracks()[0];
}

async function connect(track, signal) {
  const connection = new RTCPeerConnection({ iceServers: [] });
  connection.addTransceiver(track, { direction: "sendonly" });
  let session;
  // The track has stopped by now. The monitor is told before the connection closes, so that it sees a hang-up.
  atEnd(signal, async () => {
    const options = { method: "DELETE", keepalive: true };
    if (session) await request(session, new AbortController().signal, options).catch(() => null);
    connection.close();
  });
  // The monitor learns our address from our connectivity checks, so the offer needs no candidates.
  await connection.setLocalDescription();
  const headers = { "Content-Type": "application/sdp" };
  const response = await request("/whip", signal, { method: "POST", headers, body: connection.localDescription.sdp });
  session = response.headers.get("Location");
  await connection.setRemoteDescription({ type: "answer", sdp: await response.text() });
  return { connection, callId: session.split("/").pop() };
}

const secondsOf = (call) => Math.round((Date.parse(call.ended_at) - Date.parse(call.started_at)) / 1000);

// `scale` lists the lowest MOS that earns each of G.107's words.
function show(call, scale) {
  const stream = call?.streams[0] ?? {}, { mos } = stream;
  element("mos").value = mos?.toFixed(2) ?? "–";
  element("meter").value = mos ?? 1;
  write("words", mos && `of 5. Listeners: ${scale.find(([lowest]) => mos >= lowest)[1]}`);
  write("advice", call && mos == null && secondsOf(call) >= SILENT_SECONDS ? MUTED : null);
  const cell = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  const rows = Object.entries(DETAILS).map(([name, read]) => [cell("dt", name), cell("dd", read(stream) ?? "–")]);
  element("details").replaceChildren(...rows.flat());
}

function setSending(sending) {
  for (const id of ["microphone", "prompt", "processing"]) element(id).disabled = sending;
  element("stop").disabled = !sending;
}

async function send(source) {
  const test = new AbortController(), { signal } = test;
  let call;
  element("stop").onclick = window.onpagehide = () => test.abort();
  atEnd(signal, () => {
    setSending(false);
    const isScored = call?.streams[0]?.mos != null;
    write("status", isScored ? `The result of the whole test, ${secondsOf(call)} s:` : "Stopped with no score, which takes about 5 s of speech.");
  });
  setSending(true);
  show(null);
  write("status", "Connecting…");
  try {
    const track = await source(signal);
    const scale = await (await request("/send/scale.json", signal)).json();
    const { connection, callId } = await connect(track, signal);
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
      if (connection.connectionState === "failed") throw new Error("No audio gets through. Is UDP to the monitor blocked?");
      if (track.readyState === "ended") throw new Error("The microphone was unplugged.");
      const latest = await (await request(`/api/live/${callId}`, signal))?.json();
      signal.throwIfAborted();
      if (!latest) continue;
      show((call = latest), scale);
      write("status", `Sending, ${secondsOf(call)} s so far.`);
    }
  } catch (error) {
    if (!signal.aborted) write("advice", error.message);
    test.abort();
  }
}

element("microphone").onclick = () => send(microphone);
element("prompt").onclick = () => send(prompt);
