import { systemClock } from '../../shared/base/clock.ts';
import { InputError } from '../../shared/base/errors.ts';
import { writeVerbatimYaml } from '../../shared/base/verbatim-yaml.ts';
import type { Context } from '../context.ts';
import { STDIN } from '../input/files.ts';
import { writeJson, writeNotices } from '../output.ts';
import { convert, type ImportFlags } from './convert.ts';
import { readBenefits } from './read-benefits.ts';

const WHOLE = "Each is for all that was bought. Where other VMs use it too, lower it to this cluster's share.";

export async function runImport(flags: ImportFlags, { stdin, stdout, stderr }: Context): Promise<void> {
  if (!flags.filename && stdin.isTTY) throw new InputError("Give Azure's JSON with -f, or on standard input");
  const notices: string[] = [];
  const benefits = await readBenefits(flags.filename ?? [STDIN], stdin, notices);
  const items = convert(benefits, flags, systemClock.now(), notices);
  writeNotices(stderr, items.length > 0 ? [...notices, WHOLE] : notices);
  if (items.length === 0) throw new InputError('There is no reservation of VMs or savings plan to import');
  if (flags.output === 'json') writeJson(stdout, { apiVersion: 'v1', kind: 'List', items });
  else stdout.write(items.map((item) => writeVerbatimYaml(item)).join('---\n'));
}
