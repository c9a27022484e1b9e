// Putting a result into words.

const CONDITIONS = {
  dark: "dark", backlit: "backlit", hazy: "hazy", both: "dark and hazy", fine: "fine",
};
const TREATMENTS = {
  dark: "brightened", backlit: "shadows lifted", hazy: "dehazed", both: "brightened and dehazed",
  fine: "left as it is",
};
const FORCED = { lowlight: TREATMENTS.dark, dehaze: TREATMENTS.hazy, both: TREATMENTS.both };

/** What it was judged to be, what was done, what was found, and how long that took. */
export function describe(result) {
  const parts = [`Looks ${verdict(result)}: ${treatment(result)}`];
  if (result.found) {
    const counts = Object.entries(result.found).map(([label, count]) => `${count} ${label}`);
    const most = result.clip ? "up to " : "";
    parts.push(counts.length ? `found ${most}${counts.join(", ")}` : "found nothing");
  }
  const ms = result.milliseconds;
  parts.push(ms < 1000 ? `${Math.ceil(ms)}\u00a0ms` : `${(ms / 1000).toFixed(1)}\u00a0s`);
  return parts.join(" · ");
}

/** What it was judged to be, in a few words. */
export function verdict({ conditions, clip }) {
  if (conditions.length === 1) return CONDITIONS[conditions[0]];
  if (clip) return clip.summary.replaceAll("both", CONDITIONS.both);
  return conditions.map((condition) => `partly ${CONDITIONS[condition]}`).join(", ");
}

function treatment({ conditions, query }) {
  if (query.strength === "0") return TREATMENTS.fine;
  if (query.mode in FORCED) return FORCED[query.mode];
  const murky = conditions.filter((name) => name !== "fine");
  if (!murky.length) return query.exposure || query.white_balance ? "adjusted" : TREATMENTS.fine;
  if (conditions.length === 1) return TREATMENTS[murky[0]];
  return `${murky.length === 1 ? TREATMENTS[murky[0]] : "restored"} where needed`;
}
