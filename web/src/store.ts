import { useEffect, useState } from 'preact/hooks';

/** A value that any part of the page can set, and that redraws those who use it. */
export class Store<T> {
  value: T;
  readonly #listeners = new Set<(value: T) => void>();

  constructor(value: T) {
    this.value = value;
  }

  set(value: T): void {
    this.value = value;
    for (const listener of this.#listeners) listener(value);
  }

  use(): T {
    const [, setSeen] = useState(this.value);
    useEffect(() => {
      this.#listeners.add(setSeen);
      setSeen(this.value);
      return () => void this.#listeners.delete(setSeen);
    }, [this]);
    return this.value;
  }
}
