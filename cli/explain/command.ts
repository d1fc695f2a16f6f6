import type { Command } from 'commander';
import { addOperatorFlags, type Connect, connectDeployment, type DeploymentFlags, withDeployment } from '../connect.ts';
import { type Context, ExitCode } from '../context.ts';
import { addOutputFlag, type OutputFlags, writeJson } from '../output.ts';

interface Flags extends DeploymentFlags, OutputFlags {
  namespace?: string;
  kubeconfig?: string;
}

export function register(program: Command, context: Context, connect: Connect = connectDeployment): void {
  const command = program
    .command('explain')
    .description('say why a pod waits, or why a node was bought and what keeps it')
    .argument('<subject>', 'NAME, NAMESPACE/NAME, pod/NAME, deployment/NAME, node/NAME or claim/NAME')
    .option('-n, --namespace <name>', "the pod's or workload's namespace")
    .option('--kubeconfig <file>', 'where to look a pod up (default: as kubectl does)');
  addOperatorFlags(addOutputFlag(command)).action(async (text: string, flags: Flags) => {
    const [{ parseSubject }, { explain }, { renderExplanation }] = await Promise.all([
      import('./subject.ts'),
      import('./explain.ts'),
      import('./render.ts'),
    ]);
    const subject = parseSubject(text, flags.namespace);
    const explanation = await withDeployment(connect(flags, context), (deployment) =>
      explain(deployment, subject, flags.kubeconfig),
    );
    if (flags.output === 'json') writeJson(context.stdout, explanation);
    else context.stdout.write(renderExplanation(explanation));
    if (explanation.unread.length > 0) context.exitCode = ExitCode.failed;
  });
}
