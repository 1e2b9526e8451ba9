/** Carries one request at a time. Each new number tells the server to forget the results of the earlier ones. */
export class Slot {
  readonly #name = randomName();
  #count = 0;

  nextId(): string {
    return `~${this.#name}.${++this.#count}`;
  }
}

export function randomName(): string {
  return btoa(String.fromCharCode(...crypto.getRandomValues(new Uint8Array(12))))
    .replaceAll("+", "-")
    .replaceAll("/", "_");
}
