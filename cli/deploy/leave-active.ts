// Outside the active mode the functions may write nothing, so what they have begun must be finished or undone first.
import { MINUTE } from '../../shared/base/time.ts';
import { changeControls, readControls } from '../../shared/state/controls.ts';
import { withDeployment } from '../connect.ts';
import type { Deployment } from '../deployment.ts';
import { nodesUnderWay } from '../pause/under-way.ts';
import { waitUntilGone } from '../pause/wait-until-gone.ts';
import type { Shell } from './shell.ts';

/** Longer than a VM may take to register. */
const PATIENCE = 20 * MINUTE;
const STILL_PAUSED = 'Joiner stays paused until you run joiner resume.';

/** Runs `work` while Joiner is paused and has nothing under way. The pause is then put back as it was. */
export async function atRest<T>(shell: Shell, connect: () => Promise<Deployment>, work: () => Promise<T>): Promise<T> {
  shell.step('Pausing Joiner, until its launches, moves and drains have ended');
  const before = await withDeployment(connect(), async (deployment) => {
    const controls = await readControls(deployment);
    await changeControls(deployment, { launchesPaused: true, disruptionPaused: true });
    const wait = { patience: PATIENCE, report: (text: string) => shell.note(text) };
    const advice = `${STILL_PAUSED} joiner explain NODE says what holds one, and joiner doctor what has failed.`;
    await waitUntilGone(deployment.clock, wait, { noun: 'node', advice }, () => nodesUnderWay(deployment));
    return controls;
  });
  const result = await work().catch((error: unknown) => {
    shell.note(STILL_PAUSED);
    throw error;
  });
  await withDeployment(connect(), (deployment) => changeControls(deployment, before));
  return result;
}
