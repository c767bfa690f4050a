// An audio worklet that hands the microphone's samples over in packets of about 40 ms.
registerProcessor("packets", class extends AudioWorkletProcessor {
  samples = [];

  process([[channel = []]]) {
    this.samples.push(...channel);
    if (this.samples.length >= 0.04 * sampleRate) {
      this.port.postMessage(Float32Array.from(this.samples.splice(0)));
    }
    return true;
  }
});
