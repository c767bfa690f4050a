import { microphone, recording } from "./sources.js";
import { clear, show } from "./transcript.js";

const MAX_PLAYED_BYTES = 30e6; // the browser would hold all of a larger file's samples
const KINDS = ["srt", "vtt"];
const $ = (id) => document.getElementById(id);
const server = await (await fetch("health")).json();
const streams = server.capacity > 0;
let stop = null; // ends the work in hand
let subtitles = []; // of the text on screen, in parts that each have `srt` and `vtt`

function say(text, isError = false) {
  $("status").textContent = $("status").title = text;
  $("status").classList.toggle("error", isError);
}

function sayDone() {
  say($("finals").childElementCount ? "Done" : "No speech was heard");
}

function setBusy(busy) {
  document.body.classList.toggle("busy", busy);
  $("speak").textContent = busy ? "Stop" : "Speak";
  $("speak").disabled = !busy && !streams;
  $("choose").disabled = busy;
  $("chunk").disabled = $("along").disabled = busy || !streams;
  $("srt").disabled = $("vtt").disabled = !subtitles.some((part) => part.srt);
}

async function run(work) {
  if (stop) return;
  [stop, subtitles] = [() => {}, []];
  setBusy(true);
  clear();
  $("delay").value = "–";
  try {
    await work();
  } catch (error) {
    say(error.name === "AbortError" ? "Stopped" : error.message, error.name !== "AbortError");
  }
  stop = null;
  setBusy(false);
}

function drawLevel(samples) {
  const canvas = $("level"), { width, height } = canvas;
  const pen = canvas.getContext("2d", { willReadFrequently: true });
  const peak = samples.reduce((most, x) => Math.max(most, Math.abs(x)), 0);
  const bar = Math.max(2, Math.min(Math.sqrt(peak), 1) * height);
  pen.putImageData(pen.getImageData(5, 0, width, height), 0, 0);
  pen.fillStyle = getComputedStyle(canvas).color;
  pen.fillRect(width - 4, (height - bar) / 2, 3, bar);
}

function listen(source, label) {
  const address = new URL("paddlespeech/asr/streaming", location.href.replace(/^http/, "ws"));
  if (server.needs_token) address.searchParams.set("token", $("token").value.trim());
  const socket = new WebSocket(address);
  const sentAt = []; // each packet gets one reply
  let chunks = 0;

  function send(samples) {
    sentAt.push(performance.now());
    socket.send(Int16Array.from(samples, (x) => Math.max(-32768, Math.min(32767, Math.round(x * 32768)))));
    drawLevel(samples);
  }

  function end() {
    source.stop();
    stop = () => {};
    socket.send(JSON.stringify({ signal: "end" }));
  }

  return new Promise((resolve, reject) => {
    const options = { sample_rate: source.rate, subtitles: KINDS };
    if (Number($("chunk").value) !== server.chunk_size) options.chunk_size = Number($("chunk").value);
    socket.onopen = () => socket.send(JSON.stringify({ signal: "start", ...options }));
    socket.onclose = () => {
      const hint = server.needs_token && !chunks ? " Is the token right?" : "";
      reject(new Error(`No connection to the server.${hint}`));
    };
    socket.onmessage = ({ data }) => {
      const reply = JSON.parse(data);
      if (reply.status === "error") {
        reject(new Error(reply.message));
      } else if (reply.signal === "server_ready") {
        stop = end;
        source.start(send, end);
        say(label);
      } else if (reply.signal === "finished") {
        show(reply.finals);
        subtitles = [reply];
        if (reply.reason === "end") sayDone();
        else say(`The server ended the stream: ${reply.reason}`);
        resolve();
      } else {
        const delay = performance.now() - sentAt.shift();
        if (reply.chunks > chunks) $("delay").value = `${Math.round(delay)} ms`;
        if (reply.chunks > chunks || reply.finals.length) show(reply.finals, reply.partial, reply.partial_translation);
        chunks = reply.chunks;
        subtitles.push(...reply.finals); // in case the connection is lost
      }
    };
  }).finally(() => source.stop());
}

async function upload(file, signal) {
  const body = new FormData();
  body.append("response_format", "verbose_json");
  for (const kind of KINDS) body.append("subtitles[]", kind);
  body.append("file", file);
  const headers = { Authorization: `Bearer ${$("token").value.trim()}` };
  const path = `v1/audio/${server.translates ? "translations" : "transcriptions"}`;
  const response = await fetch(path, { method: "POST", body, headers, signal });
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response.json();
}

async function openFile(file) {
  say(`Reading ${file.name}`);
  const live = $("along").checked && file.size <= MAX_PLAYED_BYTES;
  const source = live && (await recording(file));
  if (source) return listen(source, `Playing ${file.name}`);
  const request = new AbortController();
  stop = () => request.abort();
  const reply = await upload(file, request.signal);
  show(reply.segments.map((x) => (x.transcript ? { ...x, text: x.transcript, translation: x.text } : x)));
  subtitles = [reply];
  sayDone();
}

function download(kind) {
  let cues = 0; // each part has a header, or counts from 1
  const text = subtitles.map((part, n) => (n ? part[kind].replace(/^WEBVTT\n\n/, "") : part[kind])).join("");
  const href = URL.createObjectURL(new Blob([text.replace(/^\d+(?=\n[\d:,]+ --> )/gm, () => ++cues)]));
  Object.assign(document.createElement("a"), { href, download: `subtitles.${kind}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// The token leaves the address, which is shown and remembered, and stays with this tab.
function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) sessionStorage.token = given;
  $("token").value = sessionStorage.token ?? "";
  history.replaceState(null, "", location.pathname);
}

$("speak").onclick = () => (stop ? stop() : run(async () => listen(await microphone(), "Listening")));
$("choose").onclick = () => $("file").click();
$("file").onchange = ({ target }) => {
  const [file] = target.files;
  target.value = ""; // so that the same file can be chosen again
  if (file) run(() => openFile(file));
};
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    const [file] = name === "drop" ? event.dataTransfer.files : [];
    if (file) run(() => openFile(file));
  });
}
for (const kind of KINDS) $(kind).onclick = () => download(kind);

for (const size of [...new Set([2, 4, 8, 16, 32, server.chunk_size])].sort((a, b) => a - b)) {
  const milliseconds = Math.round((1000 * size * server.chunk_seconds) / server.chunk_size);
  $("chunk").add(new Option(`${size} frames, ${milliseconds} ms`, size, false, size === server.chunk_size));
}
takeToken();
addEventListener("hashchange", takeToken);
$("token").oninput = () => (sessionStorage.token = $("token").value);
$("token-label").hidden = !server.needs_token;
$("along").checked = streams;
if (!streams) $("hint").textContent = "This model cannot stream. Drop a recording here.";
setBusy(false);
say("Ready");
