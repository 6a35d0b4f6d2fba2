// Which lines two texts have in common.

const MAX_COMPARISONS = 4_000_000;

/** Return each line with its sign: "" if it is in both, "−" if it is only in `old`, or "+". Lines are equal by `key`. */
export function diff(old, now, key) {
  const [a, b] = [old.map(key), now.map(key)];
  const most = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < most && a[head] === b[head]) head++;
  while (head + tail < most && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const [aEnd, bEnd] = [a.length - tail, b.length - tail];
  const common = commonLengths(a.slice(head, aEnd), b.slice(head, bEnd));

  const lines = now.slice(0, head).map((line) => ["", line]);
  for (let [i, j] = [head, head]; i < aEnd || j < bEnd;) {
    if (i < aEnd && j < bEnd && a[i] === b[j]) lines.push(["", now[(i++, j++)]]);
    else if (j === bEnd || (i < aEnd && common(i + 1 - head, j - head) >= common(i - head, j + 1 - head))) {
      lines.push(["−", old[i++]]);
    } else lines.push(["+", now[j++]]);
  }
  return lines.concat(now.slice(bEnd).map((line) => ["", line]));
}

/** The length of the longest common subsequence from each pair of positions on. Huge changes are not compared. */
function commonLengths(a, b) {
  if (a.length * b.length > MAX_COMPARISONS) return () => 0;
  const width = b.length + 1;
  const lengths = new Uint16Array((a.length + 1) * width);
  const at = (i, j) => lengths[i * width + j];
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      lengths[i * width + j] = a[i] === b[j] ? at(i + 1, j + 1) + 1 : Math.max(at(i + 1, j), at(i, j + 1));
    }
  }
  return at;
}
