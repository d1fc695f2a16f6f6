import { InputError } from '../../shared/base/errors.ts';
import { matchesAction, requiredPermissions } from '../../shared/ports/arm-permissions.ts';
import { didYouMean } from '../input/suggest.ts';

export interface PermissionChange {
  verb: 'deny' | 'grant';
  /** An ARM action, in which `*` matches anything. */
  action: string;
}

const MAX_LENGTH = 200;
/** Matching takes a time that grows with the power of their number. */
const MAX_WILDCARDS = 3;

export function describePermissionChange({ verb, action }: PermissionChange): string {
  return verb === 'deny' ? `Took ${action} from the functions` : `Gave ${action} back to the functions`;
}

/** What has been taken from the functions' role. It refuses a change that would silently do nothing. */
export class DeniedActions {
  readonly #denied = new Map<string, string>();

  note({ verb, action }: PermissionChange): void {
    if (action.length > MAX_LENGTH || action.split('*').length - 1 > MAX_WILDCARDS)
      throw new InputError(`an action has at most ${MAX_LENGTH} characters and ${MAX_WILDCARDS} wildcards`);
    if (verb === 'grant') {
      if (this.#denied.delete(action.toLowerCase())) return;
      throw new InputError(
        `${action} is not denied. Denied now: ${[...this.#denied.values()].join(', ') || 'nothing'}`,
      );
    }
    const used = requiredPermissions().map((permission) => permission.action);
    if (!used.some((each) => matchesAction(action, each)))
      throw new InputError(`the functions use no action ${action}${didYouMean(action, used)}`);
    this.#denied.set(action.toLowerCase(), action);
  }
}
