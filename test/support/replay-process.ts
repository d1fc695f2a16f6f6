// `joiner dlq replay` on the broker whose connection string is its argument, in a process that a test can kill.
import { MemoryStore } from '../../local/cosmos/memory-store.ts';
import { systemClock as clock } from '../../shared/base/clock.ts';
import { connectBus, dlq } from './bus.ts';

const { deadLetters } = connectBus({ connectionString: process.argv[2] });
const { code, stderr } = await dlq({ deadLetters, clock, store: new MemoryStore({ clock }) }, ['replay']);
console.error(stderr);
process.exit(code);
