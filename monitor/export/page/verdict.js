// The report of a soak test: its verdict, its checks, its course over time, and its worst calls and clips.

const result = data.verdict;
const figure = unless((value) => String(Number(value.toFixed(3))));
const card = (heading, ...content) =>
  content.some(Boolean) ? html("section", { class: "card stream stack" }, html("h2", {}, heading), content) : "";

function headline() {
  const colour = { pass: "green", fail: "red", inconclusive: "yellow" }[result.verdict];
  const start = Date.parse(result.started_at);
  const about = [`${day(start)} ${clock(start)}`, `${duration(result.duration_seconds)} long`, ...result.codecs];
  if (result.clock_drift_ppm != null) about.push(`clock drift ${Math.round(result.clock_drift_ppm)} ppm`);
  const word = html("span", { class: colour }, result.finished ? result.verdict.toUpperCase() : "UNFINISHED");
  return html(
    "div",
    {},
    html("h1", {}, word, ` · ${result.target}`),
    html("p", { class: "soft" }, about.join(" · ")),
    result.reasons.map((reason) => html("p", { class: colour }, reason)),
  );
}

// The calls that failed, were dropped or broke a limit by themselves, in order of time.
function problemCalls() {
  return result.problem_calls.map(({ call_id, started_at, ended_at, reason, detail, findings }) => {
    const index = data.calls.findIndex((call) => call_id && call.call_id === call_id);
    const into = duration((Date.parse(started_at) - Date.parse(result.started_at)) / 1000);
    return html(
      "p",
      {},
      html("b", { class: "red" }, spaced(reason)),
      ` ${clock(started_at)} to ${clock(ended_at)}, from ${into} into the run: ${[detail, ...findings].join(". ")} `,
      call_id && html(index < 0 ? "small" : "a", { href: index < 0 ? null : link({ call: index }) }, call_id),
    );
  });
}

const IMPAIRMENTS = {
  loss: (value) => `${value}% loss`,
  burst: (value) => `bursts of ${value} packets`,
  jitter: (value) => `${value} ms of jitter`,
  reorder: (value) => `${value}% reordered`,
  duplicate: (value) => `${value}% duplicated`,
  drift: (value) => `a drift of ${value} ppm`,
  outage: (value) => `an outage of ${value.replace("/", " s in each ")} s`,
};
const described = (impairments) =>
  Object.entries(impairments).map(([name, value]) => IMPAIRMENTS[name](value)).join(", ") || "none";

function impairments() {
  const byName = new Map(result.phases.map((phase) => [phase.name, phase.impairments]));
  const lines = [...byName].map(([name, each]) => html("p", {}, name && html("b", {}, `${name}: `), described(each)));
  return [...lines, html("p", { class: "soft" }, `Seed ${result.seed}`)];
}

// A band that names the phases, on the same axis of time as the charts below it.
function phaseBand() {
  if (!result.timeline.length || !result.phases.some(({ name }) => name)) return null;
  const width = view.clientWidth - 34, left = 36, scaled = timeScale(result.timeline, left, width);
  const x = (seconds) => Math.min(Math.max(scaled(seconds), left), width);
  const band = svg("svg", { width, height: 22, role: "img", "aria-label": "Phases" });
  for (const { name, start_seconds, end_seconds, impairments } of result.phases) {
    const [from, to] = [x(start_seconds), x(end_seconds)], isImpaired = Object.keys(impairments).length > 0;
    band.append(
      svg(
        "svg",
        { x: from, width: to - from, height: 22 },
        svg("rect", { width: to - from, height: 22, class: isImpaired ? "red" : null }),
        svg("path", { d: "M0,0V22", class: "grey" }),
        svg("text", { x: 5, y: 15 }, name),
        svg("title", {}, `${name}: ${described(impairments)}`),
      ),
    );
  }
  return band;
}

// What each step of a script did, over all calls.
function steps() {
  return result.steps.map(({ title, runs, passed, response_seconds, longest_response_seconds, echo_level_db }) => {
    const facts = [`passed ${passed} of ${runs}`];
    if (response_seconds != null) {
      facts.push(`response ${milliseconds(response_seconds)}, at most ${milliseconds(longest_response_seconds)}`);
    }
    if (echo_level_db != null) facts.push(`echo ${Math.round(echo_level_db)} dB`);
    return html("p", {}, html("b", { class: runs ? (passed < runs ? "red" : "green") : "grey" }, title), ` ${facts.join(" · ")}`);
  });
}

// A row of checks for the run, and one for each phase or path.
function checks() {
  const entry = ({ name, value, bound, limit, passed, failed_calls }) =>
    html(
      "div",
      {},
      html("dt", {}, spaced(name)),
      html("dd", { class: passed ? "green" : "red" }, `${passed ? "✓" : "✗"} ${figure(value)}`),
      html("dd", { class: "soft" }, `${bound} ${limit}`, failed_calls ? `; ${counted(failed_calls, "call")} failed` : null),
    );
  const parts = [...new Set([null, ...result.checks.map(({ part }) => part)])];
  return parts.flatMap((part) => [
    part && html("h2", {}, part),
    html("dl", {}, result.checks.filter((check) => check.part === part).map(entry)),
  ]);
}

// One measure on an axis from zero to a round number above its highest value.
function course(field, label, colour, format) {
  const highest = Math.max(0, ...result.timeline.map((step) => step[field] ?? 0));
  if (!highest) return null;
  const unit = 10 ** Math.floor(Math.log10(highest));
  const ticks = [0, Math.ceil((1.05 * highest) / unit) * unit];
  return chart(result, [[field, label, colour]], { ticks, tick: format, format, height: 90 });
}

function clip({ part, check, mos, cause, seconds, wav }) {
  const audio = html("audio", { controls: "", src: `data:audio/wav;base64,${wav}` });
  const about = [`${duration(seconds)} into the run`, part, result.verdict === "pass" ? null : spaced(check), spaced(cause)];
  return html("div", { class: "heading" }, mosBadge(mos), audio, about.filter(Boolean).join(" · "));
}

function overview() {
  const list = callList("Started", (call) => link({ call: data.calls.indexOf(call) }));
  list.show(data.calls, data.calls.length < result.calls.answered ? "The worst of the calls that have ended." : "");
  const whole = unless((value) => String(Math.round(value)));
  view.replaceChildren(
    headline(),
    card("Calls that did not pass", ...problemCalls()),
    html(
      "div",
      { class: "tiles" },
      tile(rating(result.mos), "mean MOS", colourOf(result.mos)),
      tile(rating(result.mos_p5), "5th percentile", colourOf(result.mos_p5)),
      tile(milliseconds(result.delay_seconds), "audio delay"),
      tile(result.calls.answered, `of ${counted(result.calls.total, "call")} answered`),
    ),
    card("Checks", ...checks()),
    card("Steps", ...steps()),
    card("Impairments of what was sent", ...impairments()),
    card(
      "Over the run",
      phaseBand(),
      chart(result, [["mos", "Mean MOS", "blue"]], { ticks: [1, 2, 3, 4, 5], height: 160 }),
      course("delay_seconds", "Audio delay, ms", "purple", unless((seconds) => whole(seconds * 1000))),
      course("calls", "Calls up", "teal", figure),
      course("memory_megabytes", "The softphone's memory, MB", "orange", whole),
    ),
    card(result.verdict === "pass" ? "Worst moments" : "Audio behind the checks", ...data.clips.map(clip)),
    data.calls.length ? list.element : "",
  );
}

function navigate() {
  const call = data.calls[place().call];
  if (call) showCall(call, "#");
  else overview();
}

document.title = `${result.verdict}: ${result.target} · callscope`;
document.getElementById("tabs").append("Soak test");
addEventListener("hashchange", navigate);
navigate();
