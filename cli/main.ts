#!/usr/bin/env node
// `plan` runs in scripts, many times over. It is bundled alone, and so loads a few files instead of eighty.
await (process.argv[2] === 'plan' ? import('./plan-only.ts') : import('./all-commands.ts'));

export {};
