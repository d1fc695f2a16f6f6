import { Argument, type Command } from 'commander';
import { addOperatorFlags, type Connect, connectDeployment, type DeploymentFlags, withDeployment } from '../connect.ts';
import type { Context } from '../context.ts';
import { addOutputFlag, type OutputFlags } from '../output.ts';
import type { Activity } from './set-brake.ts';

export function register(program: Command, context: Context, connect: Connect = connectDeployment): void {
  const verbs = { pause: 'stop launches, disruption or both', resume: 'undo a pause' };
  for (const [verb, description] of Object.entries(verbs)) {
    const command = program
      .command(verb)
      .description(description)
      .addArgument(new Argument('[what]', 'only this; both by default').choices(['launches', 'disruption']));
    addOperatorFlags(addOutputFlag(command)).action(
      async (only: Activity | undefined, flags: DeploymentFlags & OutputFlags) => {
        const { setBrake } = await import('./set-brake.ts');
        const request = { paused: verb === 'pause', only, flags, context };
        await withDeployment(connect(flags, context), (deployment) => setBrake(deployment, request));
      },
    );
  }
}
