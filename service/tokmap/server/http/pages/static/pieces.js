// A piece is a stretch of the text with every token that touches it, or one token that is not in the text.

// Offsets are in code points. This widens each to the whole characters that a reader sees, in UTF-16 units.
function characterBounds(text, lastOffset) {
  const starts = [], ends = [0];
  for (const { segment, index } of new Intl.Segmenter().segment(text)) {
    if (starts.length > lastOffset) break;
    for (const _ of segment) {
      starts.push(index);
      ends.push(index + segment.length);
    }
  }
  starts.push(ends.at(-1));
  return { starts, ends };
}

// Some vocabularies hold runs of spaces or newlines as added tokens, which control nothing.
const isControl = ({ kind, spelling }) => kind === "special" || (kind === "added" && /[^\s▁]/.test(spelling));

// The pieces of the first `most` tokens of a reply from /encode.
export function piecesOf(text, reply, most) {
  const offsets = reply.offsets.slice(0, most);
  const { starts, ends } = characterBounds(text, Math.max(0, ...offsets.map(([, end]) => end)));
  const pieces = [];
  offsets.forEach(([from, to], index) => {
    const token = { id: reply.ids[index], spelling: reply.tokens[index], kind: reply.kinds[index] };
    const last = pieces.at(-1);
    const reached = last?.end ?? 0;
    const control = isControl(token);
    if (reply.special_tokens_mask[index] || (control && from === to)) {
      const start = Math.max(reached, starts[from]);
      pieces.push({ start, end: start, tokens: [token], added: true, control: !reply.special_tokens_mask[index] });
    } else if (starts[from] < reached && !last.added) {
      last.end = Math.max(reached, ends[to]);
      last.tokens.push(token);
    } else {
      const start = Math.max(reached, starts[from]);
      pieces.push({ start, end: Math.max(start, ends[to]), tokens: [token], control });
    }
  });
  return pieces;
}
