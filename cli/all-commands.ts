import { register as deploy } from './deploy/command.ts';
import { register as dlq } from './dlq/command.ts';
import { register as doctor } from './doctor/command.ts';
import { register as explain } from './explain/command.ts';
import { register as importCommitments } from './import-commitments/command.ts';
import { register as importPool } from './import-pool/command.ts';
import { register as local } from './local/command.ts';
import { register as pause } from './pause/command.ts';
import { register as plan } from './plan/command.ts';
import { register as report } from './report/command.ts';
import type { Register } from './run.ts';
import { start } from './start.ts';
import { register as status } from './status/command.ts';
import { register as uninstall } from './uninstall/command.ts';
import { register as verify } from './verify/command.ts';

// In the order of `joiner --help`.
const commands: Register[] = [
  plan,
  report,
  local,
  importPool,
  importCommitments,
  deploy,
  verify,
  status,
  explain,
  doctor,
  pause,
  dlq,
  uninstall,
];

await start(commands);
