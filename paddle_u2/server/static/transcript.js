// Draws the text. Nothing from the server is ever parsed as HTML.

const [sheet, finals, draft] = ["transcript", "finals", "draft"].map((id) => document.getElementById(id));
const WORD = /\s*(?:[^\s\u3000-\u30ff\u3400-\u9fff]+|\S)\s*/gu;

export function clear() {
  finals.replaceChildren();
  draft.replaceChildren();
}

export function show(segments, partial = "", partialTranslation = "") {
  const follows = sheet.scrollHeight - sheet.scrollTop - sheet.clientHeight < 80;
  for (const { text, first_pass = text, translation, start, words } of segments) {
    if (text || translation) finals.append(row(words?.[0]?.start ?? start, corrected(first_pass, text), translation));
  }
  draft.replaceChildren(...(partial || partialTranslation ? [row(null, [partial], partialTranslation)] : []));
  if (follows) sheet.scrollTop = sheet.scrollHeight;
}

function row(seconds, parts, translation) {
  const clock = `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
  const item = element("li", "", element("time", "", seconds === null ? "" : clock), element("p", "text", ...parts));
  if (translation && translation !== item.lastChild.textContent) item.append(element("p", "translation", translation));
  return item;
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// The final text, with what differs from the first pass marked, by their longest common subsequence.
function corrected(before, after) {
  const [old, now] = [before, after].map((text) => text.match(WORD) ?? []);
  const same = (i, j) => old[i]?.trim() === now[j]?.trim();
  const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1));
  for (let i = old.length; i--; ) {
    for (let j = now.length; j--; ) {
      common[i][j] = same(i, j) ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const parts = [];
  for (let i = 0, j = 0; i < old.length || j < now.length; ) {
    if (same(i, j)) {
      parts.push(now[j]);
      i++, j++;
    } else if (i < old.length && (j === now.length || common[i + 1][j] >= common[i][j + 1])) {
      parts.push(element("del", ""));
      parts.at(-1).dataset.was = old[i++].trim();
    } else {
      const word = now[j++];
      parts.push(element("ins", "", word.trimEnd()), word.slice(word.trimEnd().length));
    }
  }
  return parts;
}
