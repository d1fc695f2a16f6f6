import { setFlagsFromString } from 'node:v8';
import { register as plan } from './plan/command.ts';
// Loaded before the flag is set, since Node's own modules lose their code cache once any flag has changed.
import './plan/run-plan.ts';
import { start } from './start.ts';

// A plan is over in a second or so, which is too soon to repay the optimiser for inlining as much as it would.
setFlagsFromString('--max-inlined-bytecode-size-cumulative=300');

await start([plan]);
