//! Serving Hadoop RPC connections.

use std::sync::Arc;

use trimaran_proto::FsError;
use trimaran_proto::api::{Origin, mutation, request};
use trimaran_proto::hadoop::{CLIENT_PROTOCOL, HA_SERVICE_PROTOCOL};
use trimaran_proto::rpc::{Invocation, Responder, RpcHandler};

use super::replies::Replier;
use super::requests;
use crate::service::{Call, Identity, Service, Via};

#[derive(Clone)]
pub struct HadoopHandler(pub Arc<Service>);

impl RpcHandler for HadoopHandler {
    type Session = Arc<Identity>;

    async fn admit(&self, origin: Origin) -> Result<Arc<Identity>, FsError> {
        self.0.identities.admit(origin).await
    }

    fn call(&self, identity: &Arc<Identity>, invocation: Invocation<'_>, responder: Responder) {
        let translated = match invocation.protocol {
            CLIENT_PROTOCOL => requests::client_protocol(&invocation),
            HA_SERVICE_PROTOCOL => requests::ha_service_protocol(&invocation),
            other => return responder.no_such_protocol(other),
        };
        let (request, shape) = match translated {
            Ok(Some(translated)) => translated,
            Ok(None) => return responder.no_such_method(invocation.protocol, invocation.method),
            Err(error) => return responder.refuse(&error),
        };
        // dfsadmin sends its safe-mode call to each namenode in turn, and each has to answer.
        let may_bounce = matches!(&request.kind, Some(request::Kind::Mutation(mutation))
            if !matches!(mutation.kind, Some(mutation::Kind::SetSafeMode(_))));
        let via = if invocation.first_attempt && may_bounce { Via::FirstAttempt } else { Via::Client };
        let call = Call { identity: identity.clone(), via, retry_key: invocation.retry_key, request };
        let service = self.0.clone();
        self.0.submit(call, move |outcome| match outcome {
            Ok(reply) => {
                let (cluster, state_id) = (service.config.cluster, service.raft.applied_index());
                Replier { responder, cluster, state_id }.send(reply, shape);
            }
            Err(error) => responder.refuse(&error),
        });
    }
}
