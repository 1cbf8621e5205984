// Values in words. Preact makes every string a text node, so nothing from the wire becomes markup.

const data = JSON.parse(document.getElementById("data").textContent);
const html = htm.bind(preact.h);
const { useEffect, useLayoutEffect, useRef, useState } = preactHooks;

const unless = (format) => (value) => (value == null ? "–" : format(value));
const rating = unless((value) => value.toFixed(2));
const percent = unless((ratio) => `${(ratio * 100).toFixed(1)}%`);
const milliseconds = unless((seconds) => `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`);
const tenths = unless((seconds) => `${seconds.toFixed(1)} s`);
const spaced = (name) => name?.replaceAll("_", " ");
const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
const dotted = (...parts) => parts.filter(Boolean).join(" · ");
const twoDigits = (number) => String(number).padStart(2, "0");

// Times are in the browser's zone, and in a form that the search takes back in any locale.
const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const zoneNames = new Intl.DateTimeFormat([], { timeZoneName: "short" });
const zoneAt = (time) => zoneNames.formatToParts(new Date(time)).find(({ type }) => type === "timeZoneName").value;

function clock(time) {
  const date = new Date(time);
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map(twoDigits).join(":");
}

function day(time) {
  const date = new Date(time);
  return [date.getFullYear(), date.getMonth() + 1, date.getDate()].map(twoDigits).join("-");
}

const instant = (time) => `${day(time)} ${clock(time)} ${zoneAt(time)}`;
const timeInto = ({ started_at }, seconds) => Date.parse(started_at) + seconds * 1000;
const secondsInto = ({ started_at }, time) => (Date.parse(time) - Date.parse(started_at)) / 1000;
const lengthOf = (call) => secondsInto(call, call.ended_at);

function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  return `${hours ? `${hours}:${twoDigits(minutes)}` : minutes}:${twoDigits(whole % 60)}`;
}

const MOS_COLOURS = ["green", "green", "yellow", "orange", "red", "red"]; // One for each satisfaction class.
const satisfactionClass = (mos) => data.satisfaction.findIndex(([lowest]) => mos >= lowest);
const colourOf = (mos) => (mos == null ? "grey" : MOS_COLOURS.at(satisfactionClass(mos)));
const wordsFor = (mos) => (mos == null ? null : `Users: ${data.satisfaction.at(satisfactionClass(mos))[1]}`);

// By verdict or severity.
const COLOURS = { bad: "red", failed: "purple", poor: "orange", good: "green", unscored: "grey", note: "grey" };
const KINDS = {
  dropouts: "Dropouts",
  one_way: "One-way audio",
  missing: "Missing audio",
  no_speech: "No speech",
  dead_air: "Dead air",
  talker_echo: "Talker echo",
  delay: "Long delay",
  garbled: "Garbled audio",
  noise: "Noise",
  echo: "Echo",
  clipping: "Clipping",
  distortion: "Distortion",
  bandwidth: "Muffled",
  too_quiet: "Too quiet",
  too_loud: "Too loud",
};
const kindOf = (kind) => KINDS[kind] ?? spaced(kind);

const SIDES = ["caller", "callee"];
const otherSide = (side) => SIDES[1 - SIDES.indexOf(side)];
// Audio that came as samples has an address such as `call.wav#channel 1`.
const hostOf = (address) => address.split("#").at(-1).replace(/:\d+$/, "").replace(/^\[(.*)\]$/, "$1");
const withoutDomain = (address) => address.replace(/\b(?:sips?|tel):([^@;>]*)[^>]*/, "$1");
const partyOf = (call, side) => call.parties[SIDES.indexOf(side)];

// A party's number, as findings name it, or else its address.
function nameOf(call, side) {
  const address = call[side], stream = call.streams[0];
  if (address) return /(?:sips?|tel):([^@;>]*)/i.exec(address)?.[1] || address;
  return partyOf(call, side)?.host || (side === "caller" ? stream?.src : stream?.dst) || `the ${side}`;
}

const titleOf = (call) => SIDES.map((side) => (call[side] ? withoutDomain(call[side]) : nameOf(call, side))).join(" → ");
const voiceOf = (call, side) => (side ? `The ${side}'s voice (${nameOf(call, side)})` : "Audio");

const lossOf = ({ packets, duplicates, lost }) => (packets ? lost / (packets - duplicates + lost) : null);

const STATES = {
  scoring_failed: "scoring failed",
  on_hold: "on hold",
  encrypted: "encrypted",
  unsupported_codec: "codec not decoded",
  overloaded: "not scored: the monitor was busy",
  silent: "silent",
  non_speech: "music or tones",
  acquiring: "too short to score",
};

// Why a stream has no MOS. One with holes in the capture was not heard, which is not silence.
const stateOf = (stream) =>
  stream.mos == null && stream.capture_lost ? "not scored: the capture missed packets" : STATES[stream.state];

// What the top of a call says, and its row, when it has no finding worse than a note.
function outcomeOf(call) {
  if (call.verdict === "failed") {
    return `The call was never set up: ${call.status ? `it was refused with SIP ${call.status}` : "its INVITE got no response"}.`;
  }
  if (call.status >= 300) return `${REFUSALS[call.status] ?? "Not answered"} (SIP ${call.status}).`;
  if (call.verdict === "unscored") return call.in_progress ? "No audio to judge yet." : "There was no audio to judge.";
  if (call.verdict !== "good") return `${kindOf(call.audio_fault ?? call.cause) ?? "Low MOS"}.`; // An older record.
  return call.in_progress ? "No fault found so far." : "No fault was found.";
}
const REFUSALS = { 486: "Busy", 600: "Busy", 487: "Cancelled by the caller", 603: "Declined", 607: "Declined" };
