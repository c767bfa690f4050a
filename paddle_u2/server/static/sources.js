// A source has a `rate`, `start(send, end)` and `stop()`. It sends packets of float samples.

const FILE_RATE = 16000;
const PACKET = 640;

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

// Plays a file, and sends it at the same pace. Null if this browser cannot decode it.
export async function recording(file) {
  const decoder = new OfflineAudioContext(1, 1, FILE_RATE);
  const buffer = await decoder.decodeAudioData(await file.arrayBuffer()).catch(() => null);
  if (!buffer) return null;
  const samples = new Float32Array(buffer.length);
  for (let channel = 0; channel < buffer.numberOfChannels; channel++) {
    buffer.getChannelData(channel).forEach((x, n) => (samples[n] += x / buffer.numberOfChannels));
  }
  const player = new Audio(URL.createObjectURL(file));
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
