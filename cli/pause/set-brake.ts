import { messageOf } from '../../shared/base/errors.ts';
import { secureRandom } from '../../shared/base/random.ts';
import { toMessage } from '../../shared/events/envelope.ts';
import { type Controls, changeControls } from '../../shared/state/controls.ts';
import type { Context } from '../context.ts';
import type { Deployment } from '../deployment.ts';
import { type OutputFlags, writeJson, writeNotices } from '../output.ts';

export type Activity = 'launches' | 'disruption';

interface Request {
  paused: boolean;
  only?: Activity;
  flags: OutputFlags;
  context: Context;
}

const EFFECTS: Record<Activity, { stopped: string; notStopped: string }> = {
  launches: {
    stopped: 'new VMs, whether for pending pods, lost nodes or replacements. Planned claims wait.',
    notStopped: 'VMs that Azure has already been asked for, which start and join.',
  },
  disruption: {
    stopped: 'consolidation, removal of empty nodes, drift, expiry and repair. Moves that have not drained are undone.',
    notStopped: 'drains under way, spot evictions, kubectl delete, and the clean-up of failed launches and orphans.',
  },
};

function pausedActivities({ launchesPaused, disruptionPaused }: Controls): Activity[] {
  return [...(launchesPaused ? ['launches' as const] : []), ...(disruptionPaused ? ['disruption' as const] : [])];
}

function describe(activity: Activity, paused: readonly Activity[]): string {
  const title = activity === 'launches' ? 'Launches' : 'Disruption';
  if (!paused.includes(activity)) return `${title}: running\n`;
  const { stopped, notStopped } = EFFECTS[activity];
  return `${title}: paused\n  Stopped: ${stopped}\n  Not stopped: ${notStopped}\n`;
}

/** A plan wakes `disrupt-nodes` in its turn, which copies the brake to the cluster. */
async function askForPlan({ publisher, options, clock }: Deployment, paused: boolean, context: Context): Promise<void> {
  const sender = { cluster: options.cluster.name, now: clock.now(), random: secureRandom };
  await publisher.send([toMessage({ type: 'plan.requested', data: {} }, sender)]).catch((error: unknown) => {
    if (!paused) writeNotices(context.stderr, [`It takes effect within a minute, not at once: ${messageOf(error)}`]);
  });
}

export async function setBrake(deployment: Deployment, { paused, only, flags, context }: Request): Promise<void> {
  const controls = await changeControls(deployment, {
    ...(only !== 'disruption' && { launchesPaused: paused }),
    ...(only !== 'launches' && { disruptionPaused: paused }),
  });
  const held = pausedActivities(controls);
  const { mode, cluster } = deployment.options;
  if (flags.output === 'json') {
    const effects = Object.fromEntries(held.map((activity) => [activity, EFFECTS[activity]]));
    writeJson(context.stdout, { cluster: cluster.name, ...controls, effects });
  } else context.stdout.write(describe('launches', held) + describe('disruption', held));
  if (mode !== 'active') writeNotices(context.stderr, [`In ${mode} mode no node is launched or removed in any case`]);
  else if (controls.launchesPaused && !controls.disruptionPaused) {
    writeNotices(context.stderr, ['Nodes may still be removed, and none is bought in their place']);
  }
  await askForPlan(deployment, paused, context);
}
