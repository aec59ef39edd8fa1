import { Fragment, render, type VNode } from 'preact';
import { Dialogs } from './dialog.tsx';
import { session } from './session.ts';
import { Shell } from './shell.tsx';
import { SignIn, takeLink } from './sign-in.tsx';
import { Toasts } from './toasts.tsx';

function App(): VNode {
  const current = session.use();
  return <>{current ? <Fragment key={current.secret}><Shell /><Dialogs /></Fragment> : <SignIn />}<Toasts /></>;
}

addEventListener('hashchange', takeLink);
await takeLink();
render(<App />, document.getElementById('app')!);
