import { askYesOrNo } from '../confirm.ts';
import type { Context } from '../context.ts';
import type { Deployment } from '../deployment.ts';
import { colorsFor, formatMoney } from '../output.ts';
import { StopSignals } from '../stop-signals.ts';
import { cleanUp } from './clean-up.ts';
import type { VerifyFlags } from './flags.ts';
import { Follower } from './follow.ts';
import { type Offer, preflight } from './preflight.ts';
import { renderBegun, renderStage } from './render.ts';
import { type Report, type StageName, Stages } from './stages.ts';
import { Trial } from './trial.ts';

const TYPICAL_MINUTES = 10;
const FIX = 'You need the right to create and delete NodePools and Jobs in the cluster. Then run joiner doctor.';

async function hasConsent(
  { costPerHour }: Offer,
  trial: Trial,
  flags: VerifyFlags,
  context: Context,
): Promise<boolean> {
  const cost = formatMoney((costPerHour * TYPICAL_MINUTES) / 60);
  context.stderr.write(
    `\nNext come a NodePool and a Job named ${trial.name}, for which Joiner buys that one VM. All three are then ` +
      `removed.\n${TYPICAL_MINUTES} minutes of the VM cost about ${cost}.\n`,
  );
  return flags.yes === true || askYesOrNo(context, 'buy it', 'Go on?');
}

async function follow(
  trial: Trial,
  offer: Offer,
  stages: Stages,
  flags: VerifyFlags,
  signal: AbortSignal,
): Promise<void> {
  const follower = new Follower(trial, signal);
  const steps: [StageName, () => Promise<string>][] = [
    ['plan', () => follower.plan(offer.model, flags.image)],
    ['vm', () => follower.vm()],
    ['registration', () => follower.registration(flags.joinTimeout)],
    ['running', () => follower.running()],
    ['removal', () => follower.removal()],
  ];
  for (const [name, work] of steps) if (!(await stages.run(name, FIX, work, signal))) return;
}

export async function verify(deployment: Deployment, flags: VerifyFlags, context: Context): Promise<Report> {
  const progress = flags.output === 'json' ? context.stderr : context.stdout;
  const colors = colorsFor({ ...context, stdout: progress });
  const stages = new Stages(deployment.clock, {
    // A stage can take minutes. On a terminal its result then overwrites this line.
    begun: (name) => progress.isTTY && progress.write(`${renderBegun(name)}\r`),
    ended: (stage) => progress.write(renderStage(stage, colors)),
  });
  const report = (outcome: Report['outcome'], leftBehind: string[] = []): Report => ({
    outcome,
    stages: stages.results,
    leftBehind,
  });

  const cluster = await deployment.connectCluster(flags.kubeconfig);
  const offer = await preflight(deployment, cluster, stages, flags.pool);
  if (!offer) return report('failed');
  const trial = new Trial(deployment, cluster);
  if (!(await hasConsent(offer, trial, flags, context))) return report('declined');

  const signals = new StopSignals();
  let leftBehind: string[];
  try {
    await follow(trial, offer, stages, flags, signals.signal);
  } finally {
    leftBehind = await cleanUp(trial, signals, (text) => context.stderr.write(`${text}\n`));
    signals.release();
  }
  const last = stages.results.at(-1)?.status ?? 'failed';
  return report(last === 'ok' ? 'passed' : last, leftBehind);
}
