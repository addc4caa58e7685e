// The server keeps a sample every few minutes or hours. What this page has itself seen fills in between.

const TRAIL_MS = 20 * 60_000;

export class Trail<Sample extends { time: number }> {
  private samples: Sample[] = [];

  add(samples: Sample[]) {
    const newest = samples[0]?.time ?? Date.now();
    this.samples = this.samples.filter(({ time }) => newest - time < TRAIL_MS).concat(samples);
  }

  /** In order of time. */
  mergedWith(history: Sample[]) {
    return [...history, ...this.samples].sort((a, b) => a.time - b.time);
  }
}
