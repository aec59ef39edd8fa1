import type { ComponentChildren, VNode } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { sentence } from './format.ts';
import { Store } from './store.ts';
import { tell } from './toasts.tsx';
import { Problem } from './ui.tsx';

/** Gives what was typed into a field, without the space around it. */
export type Answers = (field: string) => string;

export interface Question {
  title: ComponentChildren;
  body?: ComponentChildren;
  action: string;
  danger?: boolean;
  /** A failure leaves the form open, as it was filled in. What it returns is said afterwards. */
  run(answer: Answers): Promise<string | void>;
}

const asked = new Store<Question | undefined>(undefined);
export const ask = (question: Question): void => asked.set(question);

export function Dialogs(): VNode | null {
  const question = asked.use();
  useLayoutEffect(() => () => asked.set(undefined), []); // an answer must not act under another session
  return question ? <Dialog key={question} question={question} /> : null;
}

function Dialog({ question }: { question: Question }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const [busy, setBusy] = useState(false);
  const [problem, setProblem] = useState('');
  useLayoutEffect(() => dialog.current!.showModal(), []);

  async function submit(form: HTMLFormElement) {
    const answers = new FormData(form);
    setBusy(true);
    setProblem('');
    try {
      const said = await question.run((field) => String(answers.get(field) ?? '').trim());
      dialog.current?.close();
      if (said) tell(said);
    } catch (error) {
      if (dialog.current?.open) setProblem((error as Error).message);
      else tell(sentence((error as Error).message), true);
    }
    setBusy(false);
  }

  return (
    <dialog ref={dialog} aria-labelledby="question" onClose={() => asked.value === question && asked.set(undefined)}>
      <form onSubmit={(event) => (event.preventDefault(), busy || submit(event.currentTarget))}>
        <h2 id="question">{question.title}</h2>
        {question.body}
        <Problem text={problem} />
        <footer>
          <button type="button" onClick={() => dialog.current!.close()}>{busy ? 'Hide' : 'Cancel'}</button>
          <button class={question.danger ? 'danger' : 'primary'} aria-busy={busy} aria-disabled={busy}>{question.action}</button>
        </footer>
      </form>
    </dialog>
  );
}

interface FieldProps { name: string; label: string; hint?: string; initial?: string; required?: boolean; type?: 'text' | 'password' | 'number'; list?: string }

export function Field({ name, label, hint, initial, required, type = 'text', list }: FieldProps): VNode {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <input id={id} name={name} type={type as 'text'} defaultValue={initial} required={required} list={list} aria-describedby={hint && `${id}-hint`}
        autocomplete="off" autocapitalize="none" spellcheck={false} />
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function Choice({ name, label, children }: { name: string; label: string; children: ComponentChildren }): VNode {
  const id = useId();
  return <div class="field"><label for={id}>{label}</label><select id={id} name={name}>{children}</select></div>;
}

export const Check = ({ name, label, initial }: { name: string; label: string; initial?: boolean }): VNode => (
  <label class="switch"><input type="checkbox" name={name} defaultChecked={initial} />{label}</label>
);
