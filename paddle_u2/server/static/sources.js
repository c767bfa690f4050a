// A source has a `rate`, `start(send, end)` and `stop()`. It sends packets of float samples.

const FILE_RATE = 16000;
const PACKET = 640;
const KEPT_ENERGY = 0.7; // of the channels', in their mean; speech on one side of two keeps 0.5
const MISSING_SECONDS = 0.5;

export async function microphone() {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers lend the microphone only to https:// pages and to localhost.");
  }
  // The model has learnt on unprocessed sound.
  const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  const input = await navigator.mediaDevices.getUserMedia({ audio });
  const context = new AudioContext();
  await context.audioWorklet.addModule("static/microphone.js");
  const options = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
  const packets = new AudioWorkletNode(context, "packets", options);
  context.createMediaStreamSource(input).connect(packets);
  return {
    rate: context.sampleRate,
    start(send, end) {
      packets.port.onmessage = ({ data }) => send(data); // with those that have waited for this
      input.getTracks()[0].onended = end;
    },
    stop() {
      packets.port.onmessage = null;
      input.getTracks()[0].stop();
      if (context.state !== "closed") context.close();
    },
  };
}

// Plays a file, and sends it at the same pace. Null if the server had better read it: the browser
// cannot decode it, or passes over a lost end, or the mean of its channels would lose speech.
export async function recording(file) {
  const bytes = await file.arrayBuffer();
  const isWav = bytes.byteLength > 8 && new TextDecoder().decode(bytes.slice(0, 4)) === "RIFF";
  if (isWav && new DataView(bytes).getUint32(4, true) > file.size) return null;
  const buffer = await new OfflineAudioContext(1, 1, FILE_RATE).decodeAudioData(bytes).catch(() => null);
  if (!buffer) return null;
  const samples = new Float32Array(buffer.length);
  const energyOf = (signal) => signal.reduce((sum, x) => sum + x * x, 0);
  let energy = 0;
  for (let channel = 0; channel < buffer.numberOfChannels; channel++) {
    buffer.getChannelData(channel).forEach((x, n) => (samples[n] += x / buffer.numberOfChannels));
    energy += energyOf(buffer.getChannelData(channel)) / buffer.numberOfChannels;
  }
  const player = new Audio(URL.createObjectURL(file));
  await new Promise((resolve) => (player.onloadedmetadata = player.onerror = resolve));
  const isCutOff = Number.isFinite(player.duration) && player.duration > buffer.duration + MISSING_SECONDS;
  if (isCutOff || energyOf(samples) < KEPT_ENERGY * energy) {
    URL.revokeObjectURL(player.src);
    return null;
  }
  let timer;
  return {
    rate: FILE_RATE,
    start(send, end) {
      player.play().catch(() => {}); // it needs a click first, and a drop is not one
      const began = performance.now();
      let sent = 0;
      timer = setInterval(() => {
        const due = ((performance.now() - began) / 1000) * FILE_RATE;
        while (sent < samples.length && sent + PACKET <= due) send(samples.subarray(sent, (sent += PACKET)));
        if (sent >= samples.length) end();
      }, 10);
    },
    stop() {
      clearInterval(timer);
      player.pause();
      URL.revokeObjectURL(player.src);
    },
  };
}
