// Hands the microphone's samples to the page as 16-bit blocks, at the rate that they came.

registerProcessor("tap", class extends AudioWorkletProcessor {
  process([[samples]]) {
    if (samples) this.port.postMessage(Int16Array.from(samples, (x) => 32767 * Math.max(-1, Math.min(x, 1))));
    return true;
  }
});
