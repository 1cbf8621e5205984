// The report of a soak test: its verdict, its checks, its course over time, and its worst calls and clips.

const result = data.verdict;
const figure = unless((value) => String(Number(value.toFixed(3))));
const whole = unless((value) => String(Math.round(value)));
const section = (heading, content) => content.length > 0 && html`<${Card} heading=${heading}>${content}<//>`;

function Headline() {
  const colour = { pass: "green", fail: "red", inconclusive: "yellow" }[result.verdict];
  const drift = result.clock_drift_ppm != null && `clock drift ${Math.round(result.clock_drift_ppm)} ppm`;
  return html`<div>
    <h1><span class=${colour}>${result.finished ? result.verdict.toUpperCase() : "UNFINISHED"}</span> · ${result.target}</h1>
    <p class="soft">${dotted(instant(result.started_at), `${duration(result.duration_seconds)} long`, ...result.codecs, drift)}</p>
    ${result.reasons.map((reason) => html`<p class=${colour}>${reason}</p>`)}
  </div>`;
}

// A call that failed, was dropped or broke a limit by itself.
function problemCall({ call_id, started_at, ended_at, reason, detail, findings }) {
  const call = data.calls.find(({ call_ids }) => call_ids.includes(call_id));
  const when = `${clock(started_at)} to ${clock(ended_at)}, from ${duration(secondsInto(result, started_at))} into the run`;
  return html`<p>
    <b class="red">${spaced(reason)}</b> ${when}: ${[detail, ...findings].join(". ")}${" "}
    ${call ? html`<a href=${link("", { id: call.id })}>${call_id}</a>` : html`<small>${call_id}</small>`}
  </p>`;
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
  const lines = [...byName].map(([name, each]) => html`<p>${name && html`<b>${name}: </b>`}${described(each)}</p>`);
  return [...lines, html`<p class="soft">Seed ${result.seed}</p>`];
}

// What a step of a script did, over all calls.
function step({ title, runs, passed, response_seconds, longest_response_seconds, echo_level_db }) {
  const facts = dotted(
    `passed ${passed} of ${runs}`,
    response_seconds != null && `response ${milliseconds(response_seconds)}, at most ${milliseconds(longest_response_seconds)}`,
    echo_level_db != null && `echo ${Math.round(echo_level_db)} dB`,
  );
  return html`<p><b class=${runs ? (passed < runs ? "red" : "green") : "grey"}>${title}</b> ${facts}</p>`;
}

// A row of checks for the run, and one for each phase or path.
function checks() {
  const entry = ({ name, value, bound, limit, passed, failed_calls }) => html`<div>
    <dt>${spaced(name)}</dt>
    <dd class=${passed ? "green" : "red"}>${passed ? "✓" : "✗"} ${figure(value)}</dd>
    <dd class="soft">${bound} ${limit}${failed_calls > 0 && `; ${counted(failed_calls, "call")} failed`}</dd>
  </div>`;
  return [...Map.groupBy(result.checks, ({ part }) => part)].map(([part, own]) =>
    html`${part && html`<h3>${part}</h3>`}<dl>${own.map(entry)}</dl>`);
}

function Course() {
  const { timeline } = result, [cursor, setCursor] = useState(null);
  const axis = useAxis(timeline[0].start_seconds, timeline.at(-1).end_seconds), shared = { axis, timeline, cursor };
  const phases = result.phases.filter(({ name }) => name).map((phase) => ({
    ...phase,
    label: phase.name,
    colour: Object.keys(phase.impairments).length ? "orange" : "grey",
  }));
  // One measure on an axis from zero to a round number above its highest value.
  function chart(field, name, colour, format) {
    const highest = Math.max(0, ...timeline.map((step) => step[field] ?? 0)), unit = 10 ** Math.floor(Math.log10(highest));
    return highest > 0 && html`<${Chart} ...${shared} series=${[{ field, name, colour, format }]}
      ticks=${[0, Math.ceil((1.05 * highest) / unit) * unit]} tick=${format} height=${70} />`;
  }
  return html`<${Card} heading="Over the run">
    <div class="lanes" ref=${axis.ref} onPointerMove=${(event) => setCursor(axis.secondsAt(event))} onPointerLeave=${() => setCursor(null)}>
      <${Chart} ...${shared} series=${[{ field: "mos", name: "Mean MOS", colour: "blue" }]} ticks=${[1, 2, 3, 4, 5]} bands=${phases} height=${150} />
      ${chart("delay_seconds", "Audio delay, ms", "purple", unless((seconds) => whole(seconds * 1000)))}
      ${chart("calls", "Calls up", "teal", figure)}
      ${chart("memory_megabytes", "The softphone's memory, MB", "orange", whole)}
      <${TimeTicks} axis=${axis} />
    </div>
  <//>`;
}

function clip({ part, check, mos, cause, seconds, wav }) {
  const about = dotted(`${duration(seconds)} into the run`, part, result.verdict !== "pass" && spaced(check), spaced(cause));
  return html`<div class="line"><${Mos} mos=${mos} /><audio controls src="data:audio/wav;base64,${wav}"></audio>${about}</div>`;
}

const Overview = () => html`
  <${Headline} />
  ${section("Calls that did not pass", result.problem_calls.map(problemCall))}
  <div class="tiles">
    <${Tile} value=${rating(result.mos)} name="mean MOS" colour=${colourOf(result.mos)} />
    <${Tile} value=${rating(result.mos_p5)} name="5th percentile" colour=${colourOf(result.mos_p5)} />
    <${Tile} value=${milliseconds(result.delay_seconds)} name="audio delay" />
    <${Tile} value=${result.calls.answered} name="of ${counted(result.calls.total, "call")} answered" />
  </div>
  ${section("Checks", checks())}
  ${section("Steps", result.steps.map(step))}
  ${section("Impairments of what was sent", impairments())}
  ${result.timeline.length > 0 && html`<${Course} />`}
  ${section(result.verdict === "pass" ? "Worst moments" : "Audio behind the checks", data.clips.map(clip))}
  ${data.calls.length > 0 && html`<${CallList} rows=${data.calls.map((call) => ({ call }))}>
    ${data.calls.length < result.calls.answered && "The worst of the calls that have ended."}
  <//>`}
`;

function SoakReport() {
  const [place] = usePlace(), call = data.calls.find(({ id }) => id === place.id);
  return html`<${Frame} title="${result.verdict}: ${result.target}" home="#run" tabs="Soak test">
    ${call ? html`<${CallView} call=${call} back="#run" />` : html`<${Overview} />`}
  <//>`;
}

start(SoakReport);
