// The share of conversations that are answered against the share of answers that are wrong, for each threshold.
import { element, percent, quiet, shape } from "./dom.js";

const [WIDTH, HEIGHT] = [380, 250];
const MARGIN = { left: 52, right: 16, top: 14, bottom: 44 };
const TICKS = [0, 0.25, 0.5, 0.75, 1];

const wrongShare = ({ wrong, answers }) => wrong / answers;

/** The point of the lowest threshold that is at least this one. */
export const pointAt = (curve, threshold) => curve.find((point) => point.threshold >= threshold - 1e-9);

export function plot({ curve, threshold, supported }, maxWrong) {
  const highest = Math.max(1.25 * maxWrong, ...curve.map(wrongShare));
  const top = [0.04, 0.08, 0.12, 0.2, 0.4, 0.6, 0.8, 1].find((share) => share >= highest);
  const x = (share) => MARGIN.left + share * (WIDTH - MARGIN.left - MARGIN.right);
  const y = (share) => HEIGHT - MARGIN.bottom - (share / top) * (HEIGHT - MARGIN.top - MARGIN.bottom);
  const text = (words, left, down, anchor, more) =>
    shape("text", { x: left, y: down, "text-anchor": anchor, ...more }, words);
  const across = (share, look) => shape("line", { class: look, x1: x(0), x2: x(1), y1: y(share), y2: y(share) });
  const dot = (point, look, r) =>
    point && shape("circle", { class: look, cx: x(point.answered), cy: y(wrongShare(point)), r });
  const middle = y(top / 2);
  const picture = shape(
    "svg",
    {
      class: "plot",
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      role: "img",
      "aria-label": "Wrong answers against answered conversations. The figures follow in a table.",
    },
    TICKS.flatMap((tick) => [
      across(tick * top, "grid"),
      text(percent(tick * top), x(0) - 6, y(tick * top) + 4, "end"),
      text(percent(tick), x(tick), y(0) + 17, "middle"),
    ]),
    text("Conversations answered", x(0.5), HEIGHT - 5, "middle"),
    text("Answers wrong", 12, middle, "middle", { transform: `rotate(-90 12 ${middle})` }),
    across(maxWrong, "limit"),
    shape("polyline", {
      class: "curve",
      points: curve.map((point) => `${x(point.answered)},${y(wrongShare(point))}`).join(" "),
    }),
    supported && dot(pointAt(curve, supported), "supported", 8),
    dot(pointAt(curve, threshold), "present", 4.5),
  );
  const key = (look, words) => element(`span.key.${look}`, {}, words);
  return [
    picture,
    element(
      "p.row.quiet",
      {},
      key("present", "Today's threshold"),
      supported && key("supported", "What your marks support"),
      key("limit", "Your limit"),
    ),
    quiet("A higher threshold moves the pool along the line to the left: it answers less, and is more often right."),
    table(
      curve.filter(
        (point) => Math.round(100 * point.threshold) % 10 === 0 || [threshold, supported].includes(point.threshold),
      ),
    ),
  ];
}

function table(points) {
  const row = (cells, tag) =>
    element(
      "tr",
      {},
      cells.map((cell) => element(tag, {}, cell)),
    );
  const rows = points.map((point) =>
    row([percent(point.threshold), percent(point.answered), `${point.wrong} of ${point.answers}`], "td"),
  );
  const whole = element(
    "table",
    {},
    element("thead", {}, row(["Threshold", "Answered", "Wrong"], "th")),
    element("tbody", {}, rows),
  );
  return element("details", {}, element("summary", {}, "The figures"), whole);
}
