// Charts over time, as SVG. A timeline is a list of steps, each with `start_seconds`, `end_seconds` and measures.

const AXIS_WIDTH = 34, LABEL_CHARACTER_WIDTH = 6.2;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400];

const scale = (low, high, from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);
const measured = (timeline, field) => timeline.some((step) => step[field] != null);
const overlaps = (span, from, to) => span.end_seconds >= from && span.start_seconds <= to;

// Each step is level for its whole span. The line breaks where nothing was measured.
function linePath(timeline, field, x, y) {
  let path = "", reached = -Infinity;
  for (const step of timeline.filter((step) => step[field] != null)) {
    const [from, to] = [x(step.start_seconds), x(step.end_seconds)], inset = (to - from) / 8;
    path += `${from - reached < 0.01 ? "L" : "M"}${from + inset},${y(step[field])}H${to - inset}`;
    reached = to;
  }
  return path;
}

function Sparkline({ timeline, field, range = [1, 5], colour }) {
  const x = scale(timeline[0]?.start_seconds, timeline.at(-1)?.end_seconds, 1, 95);
  return html`<svg class="spark" viewBox="0 0 96 28" preserveAspectRatio="none" aria-hidden="true">
    ${measured(timeline, field) && html`<path class="grid" d="M1,27H95" />`}
    <path class=${colour} d=${linePath(timeline, field, x, scale(...range, 26, 2))} />
  </svg>`;
}

// A span of time across the width that an element has, which follows the window. Give the element `ref`.
function useAxis(from, to) {
  const ref = useRef(), [width, setWidth] = useState(300);
  useLayoutEffect(() => {
    const measure = () => setWidth(ref.current?.clientWidth || 300), observer = new ResizeObserver(measure);
    measure();
    observer.observe(ref.current);
    return () => observer.disconnect();
  }, []);
  const clamp = (seconds) => Math.min(Math.max(seconds, from), to), x = scale(from, to, AXIS_WIDTH, width);
  const secondsAt = ({ clientX }) =>
    clamp(scale(AXIS_WIDTH, width, from, to)(clientX - ref.current.getBoundingClientRect().left));
  return { ref, from, to, width, x: (seconds) => x(clamp(seconds)), secondsAt };
}

function TimeTicks({ axis: { from, to, width, x } }) {
  const step = TICK_SECONDS.find((seconds) => (seconds / (to - from)) * width > 70) ?? to - from, ticks = [];
  for (let seconds = Math.ceil(from / step) * step; x(seconds) < width - 20 && seconds < to; seconds += step) {
    ticks.push(html`<path class="grid" d="M${x(seconds)},0v5" />`);
    ticks.push(html`<text x=${x(seconds)} y="16" text-anchor="middle">${duration(seconds)}</text>`);
  }
  return html`<svg width=${width} height="20" aria-hidden="true"><path class="grid" d="M${AXIS_WIDTH},.5H${width}" />${ticks}</svg>`;
}

const Block = ({ axis: { x }, span, top, height, ...rest }) =>
  html`<rect x=${x(span.start_seconds)} y=${top} width=${Math.max(x(span.end_seconds) - x(span.start_seconds), 1)}
    height=${height} ...${rest} />`;

// `bands` are spans with a `label` and a `colour`, the worst first. Where labels would collide, the worse is shown.
function Bands({ axis, bands, top, height }) {
  const shown = bands.filter((band) => overlaps(band, axis.from, axis.to)), labels = [];
  for (const { label, colour, start_seconds } of shown.filter(({ label }) => label)) {
    const width = label.length * LABEL_CHARACTER_WIDTH + 8, left = Math.min(axis.x(start_seconds), axis.width - width);
    if (labels.every((other) => left >= other.right || left + width <= other.left)) {
      labels.push({ label, colour, left, right: left + width });
    }
  }
  return [
    shown.map((band) => html`<${Block} axis=${axis} span=${band} top=${top} height=${height} class="band ${band.colour}" />`),
    labels.map(({ label, colour, left }) => html`<text class="label ${colour}" x=${left + 3} y=${top - 4}>${label}</text>`),
  ];
}

// `series` lists {field, name, colour, format}. `ticks` are the values on the vertical axis, lowest first.
// The legend gives the values at `cursor`, which is in seconds.
function Chart({ axis, timeline, series, ticks, tick = String, height, bands = [], cursor }) {
  series = series.filter(({ field }) => measured(timeline, field));
  if (!series.length) return null;
  const top = bands.some(({ label }) => label) ? 17 : 7, bottom = height - 6, y = scale(ticks[0], ticks.at(-1), bottom, top);
  const steps = timeline.filter((step) => step.end_seconds > axis.from && step.start_seconds < axis.to);
  const pointedAt = cursor == null ? null : steps.find((step) => overlaps(step, cursor, cursor));
  const key = ({ field, name, colour, format = rating }) =>
    html`<span class=${colour}>━ ${name} ${pointedAt && format(pointedAt[field])}</span>`;
  const rule = (value) => html`
    <path class="grid" d="M${AXIS_WIDTH},${y(value)}H${axis.width}" />
    <text x=${AXIS_WIDTH - 6} y=${y(value) + 4} text-anchor="end">${tick(value)}</text>`;
  return html`<div>
    <div class="legend">${series.map(key)}</div>
    <svg width=${axis.width} height=${height} role="img" aria-label=${series.map(({ name }) => name).join(", ")}>
      ${ticks.map(rule)}
      <${Bands} axis=${axis} bands=${bands} top=${top} height=${bottom - top} />
      ${series.toReversed().map(({ field, colour }) => html`<path class=${colour} d=${linePath(steps, field, axis.x, y)} />`)}
    </svg>
  </div>`;
}
