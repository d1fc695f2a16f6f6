import { register as plan } from './plan/command.ts';
import { start } from './start.ts';

await start([plan]);
