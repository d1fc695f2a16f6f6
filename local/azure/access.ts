import { type Grant, matchesAction } from '../../shared/ports/arm-permissions.ts';
import { ArmFault, type HttpRequest } from './protocol.ts';

const VERBS: Readonly<Record<string, string>> = {
  GET: 'read',
  PUT: 'write',
  PATCH: 'write',
  DELETE: 'delete',
  POST: 'action',
};

/** ARM's rule: the last provider in the path, its types without their names, and a verb. */
export function typeOf(path: string): string {
  const start = path.toLowerCase().lastIndexOf('/providers/') + '/providers/'.length;
  const [provider, ...rest] = path.slice(start).split('/');
  return [provider, ...rest.filter((_, index) => index % 2 === 0)].join('/');
}

export function actionOf({ method, path }: HttpRequest): string {
  return `${typeOf(path)}/${VERBS[method]}`;
}

/** Every ARM ID in a body, as the value of an `id` or as the key of an identity. */
function collectLinks(value: unknown, links: Set<string>): Set<string> {
  if (typeof value !== 'object' || value === null) return links;
  for (const [key, field] of Object.entries(value)) {
    if (key === 'id' && typeof field === 'string') links.add(field);
    else if (key.startsWith('/subscriptions/')) links.add(key);
    else if (key !== 'tags') collectLinks(field, links);
  }
  return links;
}

function linkedActionOf(id: string): string {
  const type = typeOf(id);
  if (/^Microsoft\.Network\//i.test(type)) return `${type}/join/action`;
  if (/^Microsoft\.ManagedIdentity\//i.test(type)) return `${type}/assign/action`;
  if (/capacityReservationGroups$/i.test(type)) return `${type}/deploy/action`;
  return /galleries\/images$/i.test(type) ? `${type}/versions/read` : `${type}/read`;
}

/** Role-based access. It works each action out from the request, and knows nothing of the adapter's own list. */
export class Access {
  /** Every action that has been checked, in lower case. */
  readonly checked = new Set<string>();
  readonly #denied = new Set<string>();
  /** The resource group, if any, in which a deny assignment forbids all but reads. */
  lockedGroup: string | undefined;

  deny(pattern: string): void {
    this.#denied.add(pattern.toLowerCase());
  }

  grant(pattern: string): void {
    this.#denied.delete(pattern.toLowerCase());
  }

  grants(): Grant[] {
    return [{ actions: ['*'], notActions: [...this.#denied] }];
  }

  allows(action: string): boolean {
    this.checked.add(action.toLowerCase());
    return ![...this.#denied].some((pattern) => matchesAction(pattern, action));
  }

  authorize(request: HttpRequest, action: string): void {
    const { path } = request;
    if (!this.allows(action)) {
      const message = `The client 'joiner' does not have authorization to perform action '${action}' over scope '${path}' or the scope is invalid.`;
      throw new ArmFault(403, 'AuthorizationFailed', message);
    }
    if (request.method === 'GET') return;
    const allowed = `The client 'joiner' has permission to perform action '${action}' on scope '${path}'; however,`;
    if (this.lockedGroup && path.toLowerCase().startsWith(`${this.lockedGroup.toLowerCase()}/`)) {
      throw new ArmFault(
        403,
        'DenyAssignmentAuthorizationFailed',
        `${allowed} the access is denied because of a deny assignment.`,
      );
    }
    for (const id of collectLinks(request.body, new Set())) {
      const linked = linkedActionOf(id);
      if (this.allows(linked)) continue;
      const message = `${allowed} it does not have permission to perform action(s) '${linked}' on the linked scope(s) '${id}' (respectively) or the linked scope(s) are invalid.`;
      throw new ArmFault(403, 'LinkedAuthorizationFailed', message);
    }
  }
}
