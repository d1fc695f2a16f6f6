import { describe, expect, it } from 'vitest';
import { LastingError } from '../../../shared/base/errors.ts';
import { MINUTE } from '../../../shared/base/time.ts';
import { AKS, deployRig } from './rig.ts';

describe('the end of joiner deploy', () => {
  it("waits for the operator's new role, and then for the functions'", async () => {
    const { deploy, functions } = await deployRig();
    const { clock, broker, host } = functions.world;
    const startedAt = clock.now();
    const forbidden = () => Promise.reject(new LastingError('ServiceBusForbidden', 'No role'));
    functions.deployment.publisher = { send: forbidden };
    host.stop();
    void clock.sleep(2 * MINUTE).then(() => Object.assign(functions.deployment, { publisher: broker }));
    void clock.sleep(8 * MINUTE).then(() => host.start());
    expect(await deploy(...AKS)).toMatchObject({ code: 0, stdout: expect.stringContaining('joiner verify') });
    expect(clock.now() - startedAt).toBeGreaterThanOrEqual(8 * MINUTE);
  });

  it('fails, and names the function, when one gets no message', async () => {
    const { deploy, functions } = await deployRig();
    functions.world.broker.subscription('sync-node').rules = [];
    const stderr = expect.stringMatching(/installed, but its probe failed: No answer came .* from sync-node\./);
    expect(await deploy(...AKS)).toMatchObject({ code: 1, stdout: '', stderr });
  });
});
