// The list of sprites: pages of it as they are wanted, kept current by the stream of changes.
import { get, hasStatus, lines, under } from './api.ts';
import { pause } from './load.ts';
import { Store } from './store.ts';
import type { Counts, Sprite, SpriteEvent, SpritePage, Status } from './wire.ts';

const pageSize = 500;
const retryMs = 3000;

/** A change gives only a status. The rest is fetched when the row is on the screen. */
export interface Row { name: string; status: Status; sprite?: Sprite; isOutdated?: boolean }
export interface Filter { prefix: string; awake: boolean }
export interface ListState { rows?: Row[]; counts?: Counts; next?: string; problem?: string }

const rowOf = (sprite: Sprite): Row => ({ name: sprite.name, status: sprite.status, sprite });

export class SpriteList extends Store<ListState> {
  readonly #filter: Filter;
  #connection = new AbortController();
  #isFetching = false;

  constructor(filter: Filter) {
    super({});
    this.#filter = filter;
  }

  #change(change: ListState): void {
    this.set({ ...this.value, ...change });
  }

  /** Starts again from the first page after each break, since changes may have been missed. */
  async follow(signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => this.#connection.abort());
    while (!signal.aborted) {
      this.#connection = new AbortController();
      await this.#listen().catch((error: Error) => signal.aborted || this.#change({ problem: error.message }));
      if (!signal.aborted) this.#connection.abort();
      await pause(retryMs);
    }
  }

  async #listen(): Promise<void> {
    const options = { query: { prefix: this.#filter.prefix, max_results: 1 }, headers: { Accept: 'application/x-ndjson' }, signal: this.#connection.signal };
    let isCurrent = false;
    for await (const event of lines<SpriteEvent>('GET', '/v1/sprites', options)) {
      if (event.type === 'heartbeat' && !isCurrent) isCurrent = await this.#fetchPage(undefined);
      else if (isCurrent && !event.type) this.#put(event.name, event.status, { isOutdated: true });
      this.#change({ counts: event.org });
    }
  }

  /** Reports whether the page came from the store, and not from what the server remembers. */
  async #fetchPage(token?: string): Promise<boolean> {
    const query = { ...this.#filter, max_results: pageSize, continuation_token: token };
    const page = await get<SpritePage>('/v1/sprites', this.#connection.signal, query);
    this.#change({
      rows: [...(token ? this.value.rows! : []), ...page.sprites.map(rowOf)],
      next: page.next_continuation_token ?? undefined,
      problem: page.stale ? 'The server cannot reach its store, so this is only what it remembers' : undefined,
    });
    return !page.stale;
  }

  async fetchMore(): Promise<void> {
    if (!this.value.next || this.#isFetching || this.#connection.signal.aborted) return;
    const connection = this.#connection;
    this.#isFetching = true;
    await this.#fetchPage(this.value.next).catch(() => connection.abort());
    this.#isFetching = false;
    this.#change({});
  }

  async refresh(name: string, signal: AbortSignal): Promise<void> {
    try {
      const sprite = await get<Sprite>(under(name), signal);
      if (!signal.aborted) this.#put(name, sprite.status, { sprite, isOutdated: false });
    } catch (error) {
      if (hasStatus(error, 404) && !signal.aborted) this.#put(name, 'destroyed', {});
    }
  }

  #put(name: string, status: Status | 'destroyed', rest: Partial<Row>): void {
    const rows = [...this.value.rows!];
    const found = rows.findIndex((row) => row.name >= name);
    if (found < 0 && this.value.next) return; // it is on a later page
    const at = found < 0 ? rows.length : found;
    const [old] = rows.splice(at, Number(rows[at]?.name === name));
    if (status !== 'destroyed' && !(status === 'cold' && this.#filter.awake)) rows.splice(at, 0, { ...old, name, status, ...rest });
    this.#change({ rows });
  }
}
